"""nanoflann, compiled for this processor against the header that `make bench` installs."""

import ctypes
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines import TOOLS
from benchmarks.case import CPU_THREADS, Baseline, UnavailableError, WrongResultError
from benchmarks.clouds import Points
from benchmarks.timing import repeat_timed

_FLAGS = ["-std=c++20", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
_FLAGS += ["-I", str(TOOLS / "nanoflann" / "include")]


def radius_search(points: Points, radius: float, our_pairs: int, repeat: int | None) -> Baseline:
    library, pairs = _library(), ctypes.c_int64()
    timing = repeat_timed(
        lambda: library.radius_search(points, len(points), radius, CPU_THREADS, pairs), repeat
    )
    # nanoflann leaves out pairs at exactly the radius, which quantised scans have many of.
    if not 0.9 * our_pairs <= pairs.value <= 1.0001 * our_pairs:
        raise WrongResultError(f"nanoflann finds {pairs.value:,} pairs, we find {our_pairs:,}")
    return Baseline(_name(), timing)


def knn(points: Points, ours: NDArray[np.float32], repeat: int | None) -> Baseline:
    """`points` is [B, N, 3], and `ours` our squared distances."""
    indices, distances = np.empty(ours.shape, np.int32), np.empty_like(ours)
    arguments = points, *points.shape[:2], ours.shape[-1], CPU_THREADS, indices, distances
    timing = repeat_timed(lambda: _library().knn(*arguments), repeat)
    if not np.allclose(distances[..., -1], ours[..., -1], rtol=1e-5, atol=0):
        raise WrongResultError("nanoflann finds other distances")
    return Baseline(_name(), timing)


def ball_query(
    points: Points, radius: float, ours: NDArray[np.int32], repeat: int | None
) -> Baseline:
    """Around the first points of each cloud."""
    indices = np.empty_like(ours)
    arguments = (
        points,
        *points.shape[:2],
        ours.shape[1],
        radius,
        ours.shape[2],
        CPU_THREADS,
        indices,
    )
    timing = repeat_timed(lambda: _library().ball_query(*arguments), repeat)
    # Its fused multiply-adds can move a pair across the radius.
    if np.mean(indices != ours) > 1e-3:
        raise WrongResultError("nanoflann finds other indices")
    return Baseline(_name(), timing)


def _name() -> str:
    return f"nanoflann {'.'.join(f'{_library().nanoflann_version():x}')}"


@cache
def _library() -> ctypes.CDLL:
    TOOLS.mkdir(exist_ok=True)
    source, target = Path(__file__).with_suffix(".cpp"), TOOLS / "nanoflann_baseline.so"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if subprocess.run([*compiler, *_FLAGS, str(source), "-o", str(target)], check=False).returncode:
        raise UnavailableError("nanoflann needs OpenMP and its header, which `make bench` installs")

    library = ctypes.CDLL(str(target))
    floats, ints = (np.ctypeslib.ndpointer(t, flags="C_CONTIGUOUS") for t in (np.float32, np.int32))
    size, real, threads = ctypes.c_int64, ctypes.c_float, ctypes.c_int
    library.radius_search.argtypes = [floats, size, real, threads, ctypes.POINTER(size)]
    library.knn.argtypes = [floats, size, size, size, threads, ints, floats]
    library.ball_query.argtypes = [floats, size, size, size, real, size, threads, ints]
    for function in (library.radius_search, library.knn, library.ball_query):
        function.restype = ctypes.c_double
    return library
