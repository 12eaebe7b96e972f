"""The straightforward SYCL designs of a ball query, nonzero and indexing."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.baselines.sycl_library import build_sycl_library
from benchmarks.case import Baseline, WrongResultError, require_equal
from benchmarks.clouds import Points
from benchmarks.timing import Timing, repeat_timed

_C_TYPES: dict[type, Any] = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_float}


def ball_query(
    device: str, points: Points, radius: float, ours: NDArray[np.int32], repeat: int | None
) -> Baseline:
    """Around the first points of each cloud."""
    indices = np.empty_like(ours)
    sizes = *points.shape[:2], ours.shape[1]
    timing = _time("ball_query", device, repeat, points, *sizes, radius, ours.shape[2], indices)
    # Its fused multiply-adds can move a pair across the radius.
    if np.mean(indices != ours) > 1e-3:
        raise WrongResultError("the plain design finds other indices")
    return Baseline("brute force, a group to a center", timing)


def nonzero(device: str, mask: NDArray[np.bool_], repeat: int | None) -> Baseline:
    expected = np.stack(mask.nonzero())
    found = np.empty_like(expected)
    arguments = mask, mask.size, np.array(mask.shape), *found.shape, found
    timing = _time("nonzero", device, repeat, *arguments)
    require_equal(found, expected)
    return Baseline("copy_if over an index array", timing)


def move_rows(
    device: str,
    table: NDArray[np.float32],
    index: NDArray[np.int64],
    to_table: bool,
    repeat: int | None,
) -> Baseline:
    table, values = table.copy(), np.ones((len(index), table.shape[1]), np.float32)
    arguments = table, *table.shape, index, len(index), to_table, values
    timing = _time("move_rows", device, repeat, *arguments)
    require_equal(values[::1000], table[index[::1000]])
    return Baseline("an item to an element, unchecked", timing)


def _time(name: str, device: str, repeat: int | None, *arguments: Any) -> Timing:
    function = getattr(_library(), name)
    function.restype = ctypes.c_double
    values = [x.ctypes if isinstance(x, np.ndarray) else _C_TYPES[type(x)](x) for x in arguments]
    return repeat_timed(lambda: function(int(device.partition(":")[2]), *values), repeat)


@cache
def _library() -> ctypes.CDLL:
    return build_sycl_library(Path(__file__).with_suffix(".cpp"))
