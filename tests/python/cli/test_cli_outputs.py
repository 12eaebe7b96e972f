"""The commands check first, destroy nothing, and keep only their own results when they resume."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import nearfield as nf
from nearfield.cli import main

JOBS = ["features --k 10", "outliers", "downsample --voxel 0.3", "distance --reference c.las"]


@pytest.fixture(autouse=True)
def _scans(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for name in ("a.las", "b.las", "c.las"):
        nf.io.write(name, rng.random((200, 3)).round(3))


@pytest.fixture
def run(capsys):
    def run(arguments):
        assert main([*arguments.split(), "--device", "cpu", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys, monkeypatch):
    """The one line of a command that fails before it searches, and changes no file."""

    def refusal(arguments):
        before = files()
        with monkeypatch.context() as patched:
            patched.setattr("nearfield.tiled._survey.Survey.to_device", None)
            assert main([*arguments.split(), "--device", "cpu"]) == 1
        assert files() == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refusal


@pytest.fixture(params=["attributes", "no attributes or links"])
def file_system(request, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    for name in ("setxattr", "getxattr", "link") if request.param != "attributes" else ():
        monkeypatch.setattr(os, name, unsupported)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("job", JOBS)
def test_an_output_is_replaced_only_on_request(run, refusal, job):
    assert "a.las: the output exists already; --overwrite" in refusal(f"{job} -o a.las b.las")

    before = Path("a.las").read_bytes()
    run(f"{job} -o a.las b.las --overwrite")
    assert Path("a.las").read_bytes() != before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.las b.las -o out/", "out/b.las: the output exists"),
        ("a.las -o nowhere.las", "nowhere.las: the output exists"),
        ("a.las -o o.las --image old.png", "old.png: the output exists"),
        ("a.las -o out/ --image out/old.png", "old.png: the output exists"),
        ("a.las -o o.las --image old.png --skip-existing", "old.png: the output exists"),
        ("a.las -o c.las --skip-existing", "not known to come from these inputs"),
        ("a.las -o twin.las --overwrite", "is an input"),
        ("a.las -o pipe.las --overwrite", "not a plain file"),
        ("a.las -o c.las/", "must be a folder"),
        ("a.las out/A.las -o new/", "would both be written"),
        ("a.las twin.las -o new/", "is an input twice"),
        ("a.las -o o.las --columns x,y,z", "no input is one"),
        ("a.las -o o.copc.laz", "COPC"),
        (f"a.las -o {'o' * 300}.las", "File name too long"),
    ],
    ids=lambda value: value[:40],
)
def test_paths_are_checked_first(refusal, arguments, cause):
    Path("out").mkdir()
    for name in ("out/b.las", "out/A.las", "old.png", "out/old.png"):
        shutil.copy("c.las", name)
    Path("nowhere.las").symlink_to("absent.las")
    os.link("a.las", "twin.las")
    os.mkfifo("pipe.las")

    assert cause in refusal(f"features {arguments}")


def test_replacing_a_link_leaves_its_target(run):
    Path("link.las").symlink_to("b.las")
    before = Path("b.las").read_bytes()

    run("features a.las -o link.las --overwrite")

    assert (Path("link.las").is_symlink(), Path("b.las").read_bytes()) == (False, before)


def test_a_file_that_appears_meanwhile_stays(file_system):
    def intrude(stage, done, total):
        if stage == "writing":
            Path("o.las").write_text("mine")

    with pytest.raises(FileExistsError, match="overwrite=True"):
        nf.tiled.features("a.las", "o.las", k=5, device="cpu", progress=intrude)

    assert Path("o.las").read_text() == "mine"
    assert not list(Path().glob("*.part"))


def test_a_task_may_run_twice(monkeypatch):
    from nearfield.tiled._run import _call

    monkeypatch.setattr("nearfield.tiled._run._call", lambda *task: [_call(*task), _call(*task)][1])

    summary = nf.tiled.outliers(["a.las", "b.las"], "out", device="cpu")

    assert [file.written for file in summary.files] == [200, 200]


def test_copc_tiles_become_plain_laz(run):
    nf.io.write("a.laz", nf.io.read("a.las"))
    Path("a.laz").rename("a.copc.laz")

    assert run("outliers a.copc.laz -o out/")["files"][0]["output"] == "out/a.laz"


@pytest.mark.parametrize("reference", ["a.las", "b.las ./a.las", "link.las"])
def test_a_scan_is_not_its_own_reference(refusal, reference):
    Path("link.las").symlink_to("a.las")

    assert "would all be zero" in refusal(f"distance a.las -o o.las --reference {reference}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("features gaps.pcd -o o.laz", "not finite, and the cloud has 1;"),
        ("outliers gaps.pcd -o o.las", "not finite, and the cloud has 1;"),
        ("features words.csv -o o.las", "'code' holds text"),
        ("downsample words.csv -o o.ply --count 2", "'code' holds text"),
        ("distance words.csv -o o.pcd --reference a.las", "'code' holds text"),
        ("outliers classes.csv -o o.csv", "must be one number a point"),
        ("features a.las -o o.pts", "cannot store linearity"),
        ("outliers a.las -o o.pts", "cannot store classification"),
        ("features a.las plain.pts -o out/", "out/plain.pts: .pts only holds"),
        ("features wide.npy -o o.las", "more than the limit of 341"),
        ("outliers times.npy -o o.ply", "beyond 2^53"),
    ],
)
def test_what_the_format_cannot_hold_shows_before_the_work(refusal, arguments, cause):
    nf.io.write("gaps.pcd", [[0, 0, 0], [np.nan] * 3, [1, 1, 1]])
    nf.io.write("words.csv", np.eye(3), {"code": list("abc")})
    nf.io.write("classes.csv", np.eye(3), {"classification": list("abc")})
    nf.io.write("plain.pts", np.eye(3))
    nf.io.write("wide.npy", np.eye(3), {"a": np.zeros((3, 335))})
    nf.io.write("times.npy", np.eye(3), {"t": np.full(3, 2**60)})

    assert cause in refusal(arguments)


@pytest.mark.parametrize("job", ["outliers --remove", "downsample --voxel 0.1"])
def test_points_that_will_be_left_out_need_not_fit(run, job):
    nf.io.write("gaps.pcd", [[0, 0, 0], [np.nan] * 3, [1, 1, 1]])

    assert run(f"{job} gaps.pcd -o o.las")["files"][0]["written"] == 2


def test_a_picture_of_one_point_does_not_fail_the_job(run):
    assert run("downsample a.las -o o.las --count 1 --image o.png")["image"] == "o.png"
    assert Path("o.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("job", JOBS)
def test_a_resumed_run_has_the_statistics_of_one_run(run, file_system, job):
    command = f"{job} -o out/ a.las b.las --skip-existing"
    whole = run(command)
    Path("out/b.las").unlink()
    os.utime("a.las", (0, 0))

    resumed, finished = run(command), run(command)

    assert [file["written"] is None for file in resumed["files"]] == [True, False]
    assert [file["written"] for file in finished["files"]] == [None, None]
    assert resumed["statistics"] == finished["statistics"] == whole["statistics"]


def test_a_resumed_run_draws_its_own_picture_again(run):
    command = "outliers a.las b.las -o out/ --skip-existing --image o.png --color-by z"
    run(command)
    Path("out/b.las").unlink()

    assert run(command)["files"][1]["written"] == 200


def move_a_point(name):
    status, data = os.stat(name), bytearray(Path(name).read_bytes())
    data[-30] ^= 1
    Path(name).write_bytes(data)
    if not name.startswith("out"):
        os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("first", "changed", "second"),
    [
        ("features --k 10", None, "features --k 20"),
        ("features", None, "features --features normal"),
        ("features", None, "features --orient 0,0,9"),
        ("features", None, "outliers"),
        ("outliers", None, "outliers --remove"),
        ("downsample --count 5", None, "downsample --count 6"),
        ("features", None, "features c.las"),
        ("features", "b.las", "features"),
        ("features", "out/a.las", "features"),
        ("distance --reference c.las", "c.las", "distance --reference c.las"),
    ],
)
def test_outputs_of_other_work_are_never_kept(run, refusal, first, changed, second):
    def command(job):
        name, *options = job.split()
        return " ".join([name, "a.las", "b.las", *options, "-o", "out/", "--skip-existing"])

    run(command(first))
    if changed:
        move_a_point(changed)

    assert "out/a.las: the output exists, but is not known to come" in refusal(command(second))
    assert run(f"{command(second)} --overwrite")["files"][0]["written"] is not None


def test_encoding_and_columns_reach_inputs_references_and_pictures(run, refusal):
    rows = "".join(f"{i},{i}.5,{i * i}.25,0.5,Bäume\n" for i in range(1, 9))
    Path("a.txt").write_text(rows, "cp1252")
    Path("b.txt").write_text(rows.replace("0.5,B", "2.5,B"), "cp1252")
    command = "distance a.txt -o o.csv --reference b.txt --image o.png --color-by id"

    assert "--columns" in refusal(f"{command} --encoding cp1252")
    assert "--encoding" in refusal(f"{command} --columns id,y,x,z,code")
    run(f"{command} --encoding cp1252 --columns id,y,x,z,code")

    lines = Path("o.csv").read_text("utf-8").splitlines()
    assert lines[:2] == ["x,y,z,id,code,distance", "1.25,1.5,0.5,1,Bäume,2"]
