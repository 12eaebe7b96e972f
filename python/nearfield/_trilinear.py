"""From a dense grid back to points. Coordinates are in cells: node (i, j, k) is at (i, j, k)."""

from collections.abc import Sequence

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._grouping import interpolate
from nearfield._tracing import tracer_of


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
    if tracer := tracer_of(points):
        arguments = {"points": points, "size": size, "check": check}
        return tuple(tracer.call("trilinear_corners", arguments))
    call = Call("trilinear_corners", "points", points)
    nodes = call.integers("size", size)
    if isinstance(nodes, list) and len(nodes) != 3:
        raise call.error(f"size must be one number or three, got {len(nodes)}")
    indices, weights = _core.trilinear_corners(
        call.context,
        call.tensor("points", points, differentiable=True),
        nodes if isinstance(nodes, list) else [nodes] * 3,
        bool(check),
    )
    return call.result(indices), call.result(weights)


def devoxelize(grid: Array, points: Array, *, check: bool = True) -> Array:
    """Interpolate `grid`, [X, Y, Z, C], trilinearly at `points`, [N, 3], which gives [N, C].

    In a dense batch all three have a leading B. `check` is as in `trilinear_corners`. Under PyTorch
    the result is differentiable in the grid.
    """
    if tracer := tracer_of(grid, points):
        grid, points = (
            tracer.array("devoxelize: grid", grid),
            tracer.array("devoxelize: points", points),
        )
        if not grid.ndim == points.ndim + 2 >= 4:
            raise ValueError(
                "devoxelize: grid and points must have 4 and 2 dimensions, or 5 and 3, "
                f"got {grid.ndim} and {points.ndim}"
            )
        return _through_corners(grid, points, check)
    call = Call("devoxelize", "grid", grid)
    places = call.tensor("points", points, differentiable=True)
    if call.carries_gradient(grid=grid) and grid.ndim == places.ndim + 2 >= 4:
        return _through_corners(grid, call.own_kind("points", points), check)
    return call.result(
        _core.devoxelize(call.context, call.tensor("grid", grid), places, bool(check))
    )


def _through_corners(grid: Array, points: Array, check: bool) -> Array:
    corners = trilinear_corners(points, grid.shape[-4:-1], check=check)
    return interpolate(grid.flatten(-4, -2), *corners, check=False)
