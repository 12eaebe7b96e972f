"""Points on a regular grid."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from nearfield import _core
from nearfield._call import Array, Call, Splits, dtype_name
from nearfield._tracing import tracer_of, voxel_gradients

#: One number for all axes, or one for each.
PerAxis: TypeAlias = float | Sequence[float] | Array


class Voxels(NamedTuple):
    """V occupied voxels with K points, by cloud and then by cell, the last axis most significant.

    Attributes:
        coordinates: [V, D] int32: the cells.
        indices: [K]: the points by voxel, rising in each. -1 in unused slots.
        splits: [V + 1]: voxel v has `indices[splits[v]:splits[v + 1]]`.
        voxel_splits: [B + 1]: likewise the voxels of each cloud.
        point_voxels: [N]: the voxel that lists each point, or -1.
        overflow: 0-d int64, on the device: how many voxels did not fit the `capacity`.
    """

    coordinates: Array
    indices: Array
    splits: Array
    voxel_splits: Array
    point_voxels: Array
    overflow: Array


class PooledVoxels(NamedTuple):
    """A row of `points` and of `features` for each of the `voxels`."""

    points: Array
    features: Array | None
    voxels: Voxels


class Subsample(NamedTuple):
    """A row of `points`, of `features` and of `labels` for each of the `voxels`."""

    points: Array
    features: Array | None
    labels: Array | None
    voxels: Voxels


def voxelize(
    points: Array,
    voxel_size: PerAxis,
    *,
    origin: PerAxis = 0,
    bounds: tuple[PerAxis, PerAxis] | None = None,
    point_splits: Splits | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
    capacity: int | None = None,
    index_dtype: Any = "int64",
    check: bool = True,
) -> Voxels:
    """Group points by their cell, `floor((p - origin) * (1 / voxel_size))`.

    Each step is rounded in the points' dtype (float32 for 16-bit points). A point with a NaN or an
    infinity is left out. Memory follows the points, never the grid. On a GPU the call waits to
    learn the sizes of the result, unless `capacity` is given.

    Args:
        points: [N, D], with D at most 8.
        voxel_size: Positive: one number, or one for each axis. Likewise the next two.
        origin: The lower corner of cell 0.
        bounds: The lowest and the highest coordinates that count, both inclusive. Rounding never
            puts a point beyond the cells that they span; only one on the upper face may start
            another.
        point_splits: [B + 1], rising from 0 to N: the clouds of a ragged batch. Indices count into
            all N points.
        max_points: Each voxel keeps this many: the lowest indices.
        max_voxels: Each cloud keeps this many: the first.
        capacity: Fix V at this and K at N. The result is the start of the full one, with empty
            voxels at cell 0 after it.
        index_dtype: int64 or int32, for `.indices` and `.point_voxels`.
        check: Check the splits, and that cells fit int32, for a wait on a GPU. If false, points
            past the last split or that far away are left out, and all if the splits fall or
            overrun.
    """
    if bounds is not None and len(bounds) != 2:
        raise ValueError(
            f"voxelize: bounds must be a pair of low and high, got {len(bounds)} items"
        )
    if tracer := tracer_of(points, voxel_size, origin, point_splits):
        low, high = (None, None) if bounds is None else bounds
        arguments = {
            "points": points,
            "voxel_size": voxel_size,
            "origin": origin,
            "point_splits": point_splits,
            "max_points": max_points,
            "max_voxels": max_voxels,
            "capacity": capacity,
            "index_dtype": index_dtype,
            "check": check,
            "low": low,
            "high": high,
        }
        return tracer.call("voxelize", arguments)  # type: ignore[no-any-return]
    call = Call("voxelize", "points", points)
    arrays = _core.voxelize(
        call.context,
        call.tensor("points", points),
        call.numbers("voxel_size", voxel_size),
        call.numbers("origin", origin),
        None if bounds is None else tuple(map(call.numbers, ("bounds", "bounds"), bounds)),
        call.splits("point_splits", point_splits),
        call.limit("max_points", max_points),
        call.limit("max_voxels", max_voxels),
        call.limit("capacity", capacity),
        dtype_name(index_dtype),
        bool(check),
    )
    return Voxels(*map(call.result, arrays))


def voxel_pool(
    points: Array,
    voxel_size: PerAxis,
    *,
    features: Array | None = None,
    position: Literal["mean", "nearest", "center"] = "mean",
    reduce: Literal["mean", "nearest", "max"] = "mean",
    origin: PerAxis = 0,
    point_splits: Splits | None = None,
) -> PooledVoxels:
    """Make one point of each occupied voxel.

    Under PyTorch, the pooled points and features are differentiable to any order.

    Args:
        features: [N, C]: floating-point, int32 or int64. They keep their dtype.
        position: "nearest" is the point nearest to the voxel's centre, and the lowest index among
            equals.
        reduce: How features are pooled. The mean of integers is rounded towards zero. A NaN is
            larger than any number, and the first maximum takes the gradient.

    The other arguments are those of `voxelize`.
    """
    if tracer := tracer_of(points, features, voxel_size, origin, point_splits):
        arguments = {
            "points": points,
            "voxel_size": voxel_size,
            "features": features,
            "position": position,
            "reduce": reduce,
            "origin": origin,
            "point_splits": point_splits,
        }
        return tracer.call("voxel_pool", arguments)  # type: ignore[no-any-return]
    voxels, new_points, new_features, nearest, largest = pool(
        points, voxel_size, features, position, reduce, origin, point_splits
    )
    call = Call("voxel_pool", "points", points)
    sources = {"mean": None, "nearest": nearest, "max": largest}
    if position != "center":
        new_points = _carrying(call, "points", points, new_points, voxels, sources[position])
    new_features = _carrying(call, "features", features, new_features, voxels, sources[reduce])
    return PooledVoxels(new_points, new_features, voxels)


def pool(
    points: Array,
    voxel_size: PerAxis,
    features: Array | None,
    position: str,
    reduce: str,
    origin: PerAxis,
    point_splits: Splits | None,
) -> tuple[Any, ...]:
    """The voxels, their points and features, and the nearest and largest sources of those."""
    call = Call("voxel_pool", "points", points)
    arrays, *pooled = _core.voxel_pool(
        call.context,
        call.tensor("points", points),
        call.optional("features", features),
        call.numbers("voxel_size", voxel_size),
        call.numbers("origin", origin),
        call.splits("point_splits", point_splits),
        position,
        reduce,
    )
    return Voxels(*map(call.result, arrays)), *map(call.result, pooled)


def grid_subsample(
    points: Array,
    voxel_size: float,
    *,
    features: Array | None = None,
    labels: Array | None = None,
    point_splits: Splits | None = None,
    max_voxels: int | None = None,
) -> Subsample:
    """Subsample as KPConv does: the mean point, mean features and most frequent label of each cell.

    Each cloud has its own grid. On each axis its origin is
    `floor(lowest coordinate * (1 / voxel_size)) * voxel_size`, and a cell is
    `floor((p - origin) / voxel_size)`. Gradients are as in `voxel_pool`.

    Args:
        features: As for `voxel_pool`.
        labels: [N] int32. Ties go to the lowest.

    The other arguments are those of `voxelize`.
    """
    if tracer := tracer_of(points, features, labels, voxel_size, point_splits):
        arguments = {
            "points": points,
            "voxel_size": voxel_size,
            "features": features,
            "labels": labels,
            "point_splits": point_splits,
            "max_voxels": max_voxels,
        }
        return tracer.call("grid_subsample", arguments)  # type: ignore[no-any-return]
    call = Call("grid_subsample", "points", points)
    arrays, *pooled = _core.grid_subsample(
        call.context,
        call.tensor("points", points),
        call.number("voxel_size", voxel_size),
        call.optional("features", features),
        call.optional("labels", labels),
        call.splits("point_splits", point_splits),
        call.limit("max_voxels", max_voxels),
    )
    voxels = Voxels(*map(call.result, arrays))
    new_points, new_features, new_labels = map(call.result, pooled)
    return Subsample(
        _carrying(call, "points", points, new_points, voxels, None),
        _carrying(call, "features", features, new_features, voxels, None),
        new_labels,
        voxels,
    )


def _carrying(
    call: Call, name: str, values: Array, pooled: Array, voxels: Voxels, sources: Array | None
) -> Array:
    """`pooled`, with a gradient if the values have one. Without `sources` it holds means."""
    if not call.carries_gradient(**{name: values}):
        return pooled
    return voxel_gradients().attach_pooled(values, pooled, voxels, sources)
