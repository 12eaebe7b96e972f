"""Continuous convolution in SYCL by the plain design: a filled column matrix and a product."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks.baselines.sycl_library import build_sycl_library
from benchmarks.case import Baseline
from benchmarks.timing import repeat_timed

_Floats = NDArray[np.float32]


class Pairs(NamedTuple):
    """On the host, with int32 indices."""

    points: _Floats
    neighbors: nf.Neighbors
    weights: _Floats
    extent: float


class _Problem(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("num_points", "in_channels", "out_channels")),
        ("scale", ctypes.c_float),
        *(
            (name, ctypes.c_void_p)
            for name in ("points", "indices", "splits", "weights", "features")
        ),
    )


def continuous_conv(
    device: str,
    pairs: Pairs,
    features: _Floats,
    filters: _Floats,
    out_gradient: _Floats | None,
    check: Callable[[dict[str, Any]], None],
    repeat: int | None,
) -> Baseline:
    """With `out_gradient`, the backward pass is timed too, but not the transposing of the list."""
    passes = {"out": (pairs, features, filters)}
    results = {"out": np.empty((len(features), filters.shape[-1]), np.float32)}
    if out_gradient is not None:
        by_point, order = pairs.neighbors.transpose(len(features), return_order=True)
        back = Pairs(pairs.points, by_point, pairs.weights[order], -pairs.extent)
        passes["features"] = back, out_gradient, filters.swapaxes(3, 4).copy()
        passes["filters"] = pairs, features, out_gradient
        results |= {"features": np.empty_like(features), "filters": np.empty_like(filters)}

    def run(name: str) -> float:
        (points, neighbors, weights, extent), inputs, other = passes[name]
        arrays = points, neighbors.indices, neighbors.splits, weights, inputs
        addresses = (array.ctypes.data for array in arrays)
        problem = _Problem(*inputs.shape, other.shape[-1], 2 / extent, *addresses)
        index = int(device.partition(":")[2])
        return float(_library().convolve(index, problem, other, name == "filters", results[name]))

    timing = repeat_timed(lambda: sum(map(run, passes)), repeat)
    check(results)
    return Baseline("a column matrix and a product", timing)


@cache
def _library() -> ctypes.CDLL:
    library = build_sycl_library(Path(__file__).with_suffix(".cpp"))
    floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
    problem = ctypes.POINTER(_Problem)
    library.convolve.restype = ctypes.c_double
    library.convolve.argtypes = [ctypes.c_int, problem, floats, ctypes.c_bool, floats]
    return library
