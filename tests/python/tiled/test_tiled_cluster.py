"""Tiles on Dask's worker processes."""

import json
import os
import signal

import distributed
import pytest
from surveys import JOBS, Survey

from nearfield.cli import main


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return Survey(tmp_path_factory.mktemp("survey"))


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_workers_equal_one_run(survey, client, tmp_path, job):
    summary = survey.run(job, tmp_path, executor=client, threads=1)

    survey.check(job, tmp_path, summary)


def test_an_interrupted_run_resumes_on_a_scheduler(survey, client, tmp_path, capsys):
    def interrupt(stage, done, total):
        if (stage, done) == ("processing", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        survey.run("outliers", tmp_path, progress=interrupt)
    finished = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert len(finished) == 3

    options = f"--std-ratio 0.1 --skip-existing --json --scheduler {client.scheduler.address}"
    arguments = [*map(str, survey.tiles), "-o", str(tmp_path), "--device", "cpu", *options.split()]
    assert main(["outliers", *arguments]) == 0

    survey.check("outliers", tmp_path)
    assert {path: path.stat().st_ino for path in finished} == finished
    files = json.loads(capsys.readouterr().out)["files"]
    assert [file["written"] is None for file in files] == [True] * 3 + [False] * 6


def test_a_worker_is_killed_while_it_writes(survey, client, tmp_path):
    mark = tmp_path / "killed"

    def die_in_the_first_write():
        from nearfield.io import _npy

        write = _npy.write

        def dying(file, cloud, extension):
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                return write(file, cloud, extension)
            file.write(b"half of a file")
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)

        _npy.write = dying

    client.run(die_in_the_first_write)

    summary = survey.run("features by k", tmp_path / "out", executor=client, threads=1)

    assert mark.exists()
    survey.check("features by k", tmp_path / "out", summary)
