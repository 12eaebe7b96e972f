"""`nearfield run`, against what `python` does with the same program."""

import os
import signal
import subprocess
import sys
import textwrap
import venv

import pytest

from nearfield.cli import main
from nearfield.compat._install import LIBRARIES

RUN = [sys.executable, "-m", "nearfield", "run"]
NOTICE = f"nearfield: standing in for {', '.join(LIBRARIES)}\n"


@pytest.fixture
def launch(tmp_path):
    def launched(code, *words, command=RUN, env=None):
        (tmp_path / "job").mkdir(exist_ok=True)
        (tmp_path / "job" / "train.py").write_text(textwrap.dedent(code))
        return subprocess.run(
            [*command, *(words or ["job/train.py"])],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=env,
            timeout=300,
        )

    return launched


@pytest.mark.parametrize("program", [["job/train.py"], ["-m", "job.train"]])
def test_a_program_sees_what_python_shows_it(launch, program):
    code = """
        import signal, sys
        print(sys.argv, sys.path, __name__, __spec__ and __spec__.name, sys.flags)
        print([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)])
        print({"nearfield", "numpy", "torch"} & set(sys.modules))
        sys.exit(7)
    """
    words = [*program, "--help", "-m", "two words", "--", "--version", ""]
    ours, plain = launch(code, *words), launch(code, *words, command=[sys.executable])
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, plain.stdout, NOTICE)
    assert ours.stdout.endswith("set()\n")


def test_a_signal_reaches_the_program(tmp_path):
    (tmp_path / "wait.py").write_text("import os; print(os.getpid(), flush=True); input()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*RUN, tmp_path / "wait.py"], **pipes) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


def test_another_sitecustomize_still_runs(launch, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('customised'); mark = 5")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    done = launch(
        "import sitecustomize; print(sitecustomize.mark)", env=os.environ | {"PYTHONPATH": path}
    )
    assert done.stdout.split() == ["customised", "customised", "5"]  # The launcher is a Python too.


def test_another_python_is_left_alone(launch, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    code = """
        import subprocess
        probe = "import importlib.util; print(importlib.util.find_spec('pointnet2_ops'))"
        subprocess.run(["other/bin/python", "-c", probe])
    """
    done = launch(code)
    assert (done.stdout, done.stderr) == ("None\n", NOTICE)


def test_it_needs_no_extra(launch):
    code = """if True:
        import sys
        absent = "laspy lazrs plyfile pypcd4 pyproj PIL rich distributed torch"
        sys.modules.update(dict.fromkeys(absent.split()))
        from nearfield.cli import main
        main()
    """
    done = launch("print(1)", command=[sys.executable, "-c", code, "run"])
    assert (done.stdout, done.stderr) == ("1\n", NOTICE)


def test_every_library_is_there_and_pyg_finds_its_ops(launch):
    pytest.importorskip("torch_geometric")
    done = launch("""
        import torch
        from torch_geometric.nn import knn_graph
        import cumm.tensorview, open3d.ml.torch, pointnet2_ops, pytorch3d.ops, torch_cluster
        from spconv.pytorch import SubMConv3d
        found = (
            SubMConv3d, cumm.tensorview.from_numpy, open3d.ml.torch.ops.nms, torch_cluster.knn,
            pointnet2_ops.pointnet2_utils.three_nn, pytorch3d.ops.knn_points,
        )
        print({name.__module__.split(".")[0] for name in found})
        print(knn_graph(torch.tensor([[0.0], [1], [3]]), 1).tolist())
    """)
    assert done.stdout == "{'nearfield'}\n[[1, 0, 1], [0, 1, 2]]\n", done.stderr


CHILDREN = """
    import os, subprocess, sys
    import numpy as np

    def work(_=None):
        from open3d.ml.contrib import subsample
        return len(subsample(np.float32([[0, 0, 0], [0.01, 0, 0], [1, 1, 1]])))

    def rank(number):
        os.write(1, f"rank {work()}\\n".encode())

    if __name__ == "__main__" and "LOCAL_RANK" in os.environ:
        rank(0)
    elif __name__ == "__main__":
        import torch
        for method in ("fork", "spawn", "forkserver"):
            options = {"num_workers": 1, "multiprocessing_context": method, "collate_fn": work}
            print(method, *torch.utils.data.DataLoader([0], **options), flush=True)
        torch.multiprocessing.spawn(rank)
        subprocess.run([sys.executable, "-c", "import open3d; print(open3d.__version__)"])
        assert "open3d" not in sys.modules
"""


def test_workers_and_subprocesses_have_the_stand_ins(launch):
    done = launch(CHILDREN)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["fork 2", "spawn 2", "forkserver 2", "rank 2", "0.20.0"]
    assert done.stderr.count(NOTICE) == 1


def test_the_ranks_of_torchrun_have_the_stand_ins(launch):
    options = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    done = launch(
        CHILDREN, "-m", "torch.distributed.run", *options, "--nproc-per-node=2", "job/train.py"
    )
    assert done.stdout == "rank 2\n" * 2, done.stderr
    assert done.stderr.count(NOTICE) == 1


@pytest.mark.parametrize("words", [[], ["-m"], ["-I", "train.py"]])
def test_a_program_must_be_named(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", *words])
    assert "see 'nearfield run --help'" in capsys.readouterr().err
