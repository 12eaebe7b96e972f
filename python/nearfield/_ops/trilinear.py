"""From a dense grid back to points. Coordinates are in cells: node (i, j, k) is at (i, j, k)."""

from collections.abc import Sequence
from typing import Any

from nearfield._ops.grouping import spread
from nearfield._runtime.call import Array
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    Names,
    Op,
    Shaped,
    Shapes,
    compute_dtype,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer

__all__ = ["devoxelize", "trilinear_corners"]


def trilinear_corners(
    points: Array, size: int | Sequence[int], *, check: bool = True
) -> tuple[Array, Array]:
    """Return the indices and weights with which `interpolate` reads a flattened grid at the points.

    Both are [..., 8]. Corner `4 * dx + 2 * dy + dz` is that many steps above the node below the
    point; where the point has a whole coordinate, both steps stay at that node. Indices are int32,
    and number the nodes in row-major order.

    Args:
        points: [N, 3] or [B, N, 3].
        size: The nodes on each axis: one number, or three.
        check: Raise ValueError for a point outside the outer nodes, for one wait on a GPU. If
            false, corners outside get -1, so that the grid counts as surrounded by zeros.
    """
    return _CORNERS.dispatch(points=points, size=size, check=check)


def devoxelize(grid: Array, points: Array, *, check: bool = True) -> Array:
    """Interpolate `grid`, [X, Y, Z, C], trilinearly at `points`, [N, 3], which gives [N, C].

    In a dense batch all three have a leading B. `check` is as in `trilinear_corners`. The
    result is differentiable in the grid.
    """
    return _DEVOXELIZE.dispatch(grid=grid, points=points, check=check)


class _Corners(Op[tuple[Array, Array]]):
    refused = ("points",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        points = arguments["points"]
        shape = (*points.shape[:-1], 8)
        return Shaped(shape, "int32"), Shaped(shape, compute_dtype(points))


class _Devoxelize(Op[Array]):
    differentiable = ("grid",)
    refused = ("points",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        grid = arguments["grid"]
        return [shaped_like(grid, (*arguments["points"].shape[:-1], grid.shape[-1]))]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {"points": arguments["points"], "shape": arguments["grid"].shape}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        *batch, x, y, z, channels = kept["shape"]
        corners = trilinear_corners(kept["points"], (x, y, z), check=False)
        return {
            "grid": spread(gradient, *corners, (*batch, x * y * z, channels)).reshape(kept["shape"])
        }


_CORNERS = _Corners("trilinear_corners")
_DEVOXELIZE = _Devoxelize("devoxelize")
