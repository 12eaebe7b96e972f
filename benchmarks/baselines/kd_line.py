"""fpsample's kd-line sampling, compiled for this processor."""

import importlib
import multiprocessing
import os
import subprocess
import sys
from functools import cache, partial
from typing import Any

from benchmarks.baselines import TOOLS
from benchmarks.case import CPU_THREADS, Baseline, UnavailableError
from benchmarks.clouds import Points
from benchmarks.timing import time_call

_VERSION = "1.0.2"
_FOLDER = TOOLS / "fpsample"
_clouds: list[Points] = []  # Inherited by the workers, so that no copy is timed.


def sample(points: Points, m: int, height: int, repeat: int | None) -> Baseline:
    """It holds the GIL, so processes share the clouds. It does not honour a start index."""
    _module()
    _clouds[:] = points
    workers = min(CPU_THREADS, len(points))
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        call = partial(
            pool.map, partial(_sample_one, m, height), range(len(points)), len(points) // workers
        )
        timing, _ = time_call(call, lambda: None, repeat)
    return Baseline(f"fpsample {_VERSION} kd-line" + (", 1 thread" if workers == 1 else ""), timing)


def _sample_one(m: int, height: int, cloud: int) -> None:
    _module().bucket_fps_kdline_sampling(_clouds[cloud], m, h=height, start_idx=0)


@cache
def _module() -> Any:
    if not _FOLDER.exists():
        install = ["install", "--quiet", "--no-deps", "--no-cache-dir", "--no-binary=fpsample"]
        command = [
            sys.executable,
            "-m",
            "pip",
            *install,
            f"--target={_FOLDER}",
            f"fpsample=={_VERSION}",
        ]
        environment = os.environ | {"CXXFLAGS": "-O3 -march=native"}
        if subprocess.run(command, env=environment, check=False).returncode:
            raise UnavailableError("fpsample could not be built")
    sys.path.append(str(_FOLDER))
    return importlib.import_module("fpsample")
