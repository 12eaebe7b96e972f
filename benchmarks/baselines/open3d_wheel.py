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
from benchmarks.timing import Timing

_VERSION = "0.20.0"
_REQUIREMENTS = [f"open3d-cpu=={_VERSION}", "torch==2.13.*", "packaging"]
_ENVIRONMENT = TOOLS / "open3d"
_PYTHON = str(_ENVIRONMENT / "bin" / "python")


def continuous_conv(
    arguments: Mapping[str, Any], check: Callable[[dict[str, Any]], None], repeat: int | None
) -> Baseline:
    """Times Open3D's op on these arrays, and its backward pass if "out_gradient" is among them."""
    if not _is_usable():
        raise UnavailableError("Open3D's wheel does not run here")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arguments.npz"), **arguments)
        timing = _time_worker(folder, str(repeat or 0))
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


def _time_worker(*arguments: str) -> Timing:
    """On CPU_THREADS cores: TBB sizes its pool by the affinity."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:CPU_THREADS]))
    command = ["taskset", "-c", cores, _PYTHON, "-m", f"{__package__}.open3d_worker", *arguments]
    done = subprocess.run(command, cwd=TOOLS.parent, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise UnavailableError(f"Open3D ended with status {done.returncode}")
    return Timing(**json.loads(done.stdout.splitlines()[-1]))
