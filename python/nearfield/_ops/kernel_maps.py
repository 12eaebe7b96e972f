"""Kernel maps on integer coordinates."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from nearfield._kernel_map import KernelMap, home_stream_of, map_length
from nearfield._runtime.call import SEQUENCES, Array, saturated, shape_of
from nearfield._runtime.op import Arguments, LayerOp, Shaped, Shapes
from nearfield._runtime.tracing import Tracer

__all__ = ["strided_map", "submanifold_map", "transposed_map"]

#: One integer for all axes, or one for each.
Sizes: TypeAlias = int | Sequence[int]


def submanifold_map(
    coordinates: Array,
    *,
    kernel_size: Sizes = 3,
    dilation: Sizes = 1,
    shape: Sequence[int] | None = None,
    batch_size: int | None = None,
    forward_only: bool = False,
    check: bool = True,
) -> KernelMap:
    """Pair each voxel o with the voxels `o + (k - kernel_size // 2) * dilation`, for each cell k.

    The outputs are the inputs, in their order. Pairs never cross batch indices, and cells are
    numbered in row-major order. Memory follows the voxels, never the grid.

    Of several rows on one site only the lowest takes part, and each of the others meets only
    itself, in the centre cell. A row with the batch index -1 is padding, and has no pairs.

    Args:
        coordinates: [N, 1 + D] int32, for D from 1 to 4: a batch index, and a position of any sign.
        kernel_size: Odd: one size, or one for each axis. At most 4,096 cells in all.
        dilation: One number, or one for each axis.
        shape: The grid: positions have to be from 0 to below it.
        batch_size: Batch indices have to be below it.
        forward_only: Leave out what only gradients need, which is half of the memory.
        check: Check the coordinates against `shape` and `batch_size`, for a wait on a GPU. If
            false, a row beyond them counts like any other, and its outputs beyond them may be lost.
    """
    return _SUBMANIFOLD.dispatch(
        coordinates=coordinates,
        kernel_size=_listed(kernel_size),
        dilation=_listed(dilation),
        shape=None if shape is None else _listed(shape),
        batch_size=batch_size,
        forward_only=forward_only,
        check=check,
    )


def strided_map(
    coordinates: Array,
    *,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    shape: Sequence[int] | None = None,
    batch_size: int | None = None,
    capacity: int | None = None,
    forward_only: bool = False,
    check: bool = True,
) -> KernelMap:
    """Pair each output o with the voxels `o * stride - padding + k * dilation`, for each cell k.

    The outputs are all sites that have a pair, in `.coordinates`. Of several rows on one site only
    the lowest has pairs. On a GPU the call waits twice, or never with a `capacity` and
    `check=False`.

    Args:
        shape: The inputs' grid. Outputs are then cropped to that of a dense convolution,
            `(shape + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`.
        capacity: Fix the number of outputs: the first sites, and then padding with the batch index
            -1. `.overflow` counts the sites that did not fit.
        forward_only: Leave out what only gradients and `inverse` need.

    The other arguments are those of `submanifold_map`, and kernels may be even.
    """
    return _STRIDED.dispatch(
        coordinates=coordinates,
        kernel_size=_listed(kernel_size),
        stride=_listed(stride),
        padding=_listed(padding),
        dilation=_listed(dilation),
        shape=None if shape is None else _listed(shape),
        batch_size=batch_size,
        capacity=capacity,
        forward_only=forward_only,
        check=check,
    )


def transposed_map(
    coordinates: Array,
    *,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    shape: Sequence[int] | None = None,
    batch_size: int | None = None,
    capacity: int | None = None,
    forward_only: bool = False,
    check: bool = True,
) -> KernelMap:
    """Pair each voxel i with the outputs `i * stride - padding + k * dilation`, for each cell k.

    This generates new sites. To return to the voxels that a strided map came from, use its
    `inverse()`. The arguments are those of `strided_map`. With a `shape` the outputs' grid is
    `(shape - 1) * stride - 2 * padding + kernel_size`, as in spconv, whatever the dilation.
    """
    return _TRANSPOSED.dispatch(
        coordinates=coordinates,
        kernel_size=_listed(kernel_size),
        stride=_listed(stride),
        padding=_listed(padding),
        dilation=_listed(dilation),
        shape=None if shape is None else _listed(shape),
        batch_size=batch_size,
        capacity=capacity,
        forward_only=forward_only,
        check=check,
    )


def _listed(sizes: Any) -> list[Any]:
    sizes = sizes.tolist() if hasattr(sizes, "tolist") else sizes
    return list(sizes) if isinstance(sizes, SEQUENCES) else [sizes]


def _axes(arguments: Arguments, *names: str) -> list[tuple[int, ...]]:
    """For each axis, the values of these arguments."""
    count = shape_of(arguments["coordinates"])[1] - 1
    columns = [arguments[name] * (count // len(arguments[name])) for name in names]
    return list(zip(*columns, strict=True))


class _MapOp(LayerOp[KernelMap]):
    def _cells(self, arguments: Arguments) -> int:
        return math.prod([saturated(size) for (size,) in _axes(arguments, "kernel_size")])

    def _map(self, arguments: Arguments, data: Array, fields: dict[str, Any]) -> KernelMap:
        shared = {
            "_data": data,
            "_num_inputs": shape_of(arguments["coordinates"])[0],
            "_num_cells": self._cells(arguments),
            "_forward_only": bool(arguments["forward_only"]),
            "_home": home_stream_of(data),
        }
        return KernelMap._of({**shared, **fields})


class _Submanifold(_MapOp):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        rows, cells = arguments["coordinates"].shape[0], self._cells(arguments)
        lists = cells // 2 + 1
        pairs = None if arguments["forward_only"] else rows * lists
        return [Shaped((map_length(0, rows, cells, lists, pairs),), "int32")]

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> KernelMap:
        rows = shape_of(arguments["coordinates"])[0]
        return self._map(arguments, results[0], {"_num_outputs": rows, "_form": "submanifold"})


class _Strided(_MapOp):
    def _fan_out(self, size: int, stride: int, dilation: int) -> int:
        """The most cells of an axis in which one input has a pair."""
        return (size - 1) // (stride // math.gcd(stride, dilation)) + 1

    def _extent(self, extent: int, size: int, stride: int, padding: int, dilation: int) -> int:
        return (extent + 2 * padding - dilation * (size - 1) - 1) // stride + 1

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        (inputs, columns), capacity = arguments["coordinates"].shape, arguments["capacity"]
        outputs, cells = self.length(tracer, capacity), self._cells(arguments)
        axes = _axes(arguments, "kernel_size", "stride", "dilation")
        fan_out = math.prod([self._fan_out(*map(saturated, axis)) for axis in axes])
        pairs = None if arguments["forward_only"] else inputs * fan_out
        return [
            Shaped((map_length(inputs, outputs, cells, cells, pairs),), "int32"),
            Shaped((outputs, columns), "int32"),
            None if capacity is None else Shaped((), "int64"),
        ]

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> KernelMap:
        data, coordinates, overflow = results
        fields = {"_coordinates": coordinates, "_overflow": overflow, "_form": "generated"}
        if arguments["shape"]:
            axes = _axes(arguments, "shape", "kernel_size", "stride", "padding", "dilation")
            fields["_shape"] = tuple([self._extent(*axis) for axis in axes])
        return self._map(arguments, data, {**fields, "_num_outputs": shape_of(coordinates)[0]})


class _Transposed(_Strided):
    def _fan_out(self, size: int, stride: int, dilation: int) -> int:
        return size

    def _extent(self, extent: int, size: int, stride: int, padding: int, dilation: int) -> int:
        return (extent - 1) * stride - 2 * padding + size


_SUBMANIFOLD = _Submanifold("submanifold_map")
_STRIDED = _Strided("strided_map")
_TRANSPOSED = _Transposed("transposed_map")
