"""Open3D's wheel, in an environment of its own because it is tied to one version of PyTorch."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.baselines import TOOLS
from benchmarks.case import CPU_THREADS, Baseline, UnavailableError, WrongResultError
from benchmarks.data import Data
from benchmarks.timing import Timing

_VERSION = "0.20.0"
_REQUIREMENTS = [f"open3d-cpu=={_VERSION}", "torch==2.13.*", "packaging"]
_ENVIRONMENT = TOOLS / "open3d"
_PYTHON = str(_ENVIRONMENT / "bin" / "python")


def continuous_conv(
    workload: str,
    arguments: Mapping[str, Any],
    check: Callable[[dict[str, Any]], None],
    data: Data,
    repeat: int | None,
) -> Baseline:
    """Times Open3D's op on these array arguments, or estimates its time where it cannot run.

    With an "out_gradient" among them, the backward pass is timed too.
    """
    if not _is_usable():
        return _estimate(workload, "forward" + "+backward" * ("out_gradient" in arguments), data)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arguments.npz"), **arguments)
        timing = _time_in(_PYTHON, "open3d_worker", folder, str(repeat or 0))
        try:
            check(dict(np.load(Path(folder, "results.npz"))))
        except WrongResultError as error:
            raise UnavailableError(f"Open3D's result is {error}") from error
    return Baseline(f"Open3D {_VERSION} wheel", timing)


@cache
def _is_usable() -> bool:
    installed = _ENVIRONMENT / "installed"
    if not installed.exists():
        print(f"Installing Open3D and PyTorch, about 6 GB, in {_ENVIRONMENT}", file=sys.stderr)
        if not (
            _succeeds(sys.executable, "-m", "venv", str(_ENVIRONMENT))
            and _succeeds(_PYTHON, "-m", "pip", "install", "--quiet", *_REQUIREMENTS)
        ):
            return False
        installed.touch()
    return _succeeds(_PYTHON, "-c", "import open3d.ml.torch")


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, stdout=sys.stderr, check=False).returncode == 0


def _time_in(python: str, worker: str, *arguments: str) -> Timing:
    """Runs a worker on CPU_THREADS cores: TBB and OpenBLAS size their pools by the affinity."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:CPU_THREADS]))
    command = ["taskset", "-c", cores, python, "-m", f"{__package__}.{worker}", *arguments]
    done = subprocess.run(command, cwd=TOOLS.parent, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise UnavailableError(f"{worker} ended with status {done.returncode}")
    return Timing(**json.loads(done.stdout.splitlines()[-1]))


def _estimate(workload: str, pass_name: str, data: Data) -> Baseline:
    """Open3D's time on another machine, scaled by the two machines' times for a matrix product."""
    listed = {(r["workload"], r["pass"], r["peer"]): r["ms"] for r in data.table("peers-cpu")}
    for build in ("x86-64", "native"):
        if theirs := listed.get((workload, pass_name, f"Open3D ({build})")):
            ms = (
                float(theirs)
                * _sgemm_ms()
                / float(listed["ceiling/sgemm3072", "", "sgemm OpenBLAS"])
            )
            return Baseline(f"Open3D ({build}), an ESTIMATE", Timing(ms, ms, ms, runs=0))
    raise UnavailableError("Open3D does not run here, and bench/peers-cpu.csv gives no estimate")


@cache
def _sgemm_ms() -> float:
    return _time_in(sys.executable, "sgemm_worker").min_ms
