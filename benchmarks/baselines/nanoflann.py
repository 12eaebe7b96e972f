"""nanoflann, compiled for this processor against the system's header."""

import ctypes
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.baselines import TOOLS
from benchmarks.case import CPU_THREADS, Baseline, UnavailableError, WrongResultError
from benchmarks.clouds import Points
from benchmarks.timing import repeat_timed

_FLAGS = ["-std=c++20", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]


def radius_search(points: Points, radius: float, our_pairs: int, repeat: int | None) -> Baseline:
    library, pairs = _library(), ctypes.c_int64()
    timing = repeat_timed(
        lambda: library.radius_search(points, len(points), radius, CPU_THREADS, pairs), repeat
    )
    # nanoflann leaves out pairs at exactly the radius, which quantised scans have many of.
    if not 0.9 * our_pairs <= pairs.value <= 1.0001 * our_pairs:
        raise WrongResultError(f"nanoflann finds {pairs.value:,} pairs, we find {our_pairs:,}")
    return Baseline(f"nanoflann {'.'.join(f'{library.nanoflann_version():x}')}", timing)


@cache
def _library() -> ctypes.CDLL:
    TOOLS.mkdir(exist_ok=True)
    source, target = Path(__file__).with_suffix(".cpp"), TOOLS / "nanoflann_baseline.so"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if subprocess.run([*compiler, *_FLAGS, str(source), "-o", str(target)], check=False).returncode:
        raise UnavailableError("nanoflann needs OpenMP and its header (Debian: libnanoflann-dev)")

    library = ctypes.CDLL(str(target))
    library.radius_search.restype = ctypes.c_double
    library.radius_search.argtypes = [
        np.ctypeslib.ndpointer(np.float32, ndim=2, flags="C_CONTIGUOUS"),
        ctypes.c_int64,
        ctypes.c_float,
        ctypes.c_int,
        ctypes.POINTER(ctypes.c_int64),
    ]
    return library
