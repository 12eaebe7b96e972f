"""Points on a regular grid. The results of each op end with the arrays of `Voxels`."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from nearfield._ops.grouping import rows_of
from nearfield._runtime.arrays import Placeholder
from nearfield._runtime.call import Array, Splits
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
from nearfield._voxels import PooledVoxels, Subsample, Voxels

__all__ = ["grid_subsample", "voxel_pool", "voxelize"]

#: One number for all axes, or one for each.
PerAxis: TypeAlias = float | Sequence[float] | Array
Pooled = TypeVar("Pooled")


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
    low, high = (None, None) if bounds is None else bounds
    if bounds is not None and (low is None or high is None):
        raise TypeError("voxelize: bounds must be a number or a row of numbers, got NoneType")
    return _VOXELIZE.dispatch(
        points=points,
        voxel_size=voxel_size,
        point_splits=point_splits,
        origin=origin,
        low=low,
        high=high,
        max_points=max_points,
        max_voxels=max_voxels,
        capacity=capacity,
        index_dtype=index_dtype,
        check=check,
    )


def voxel_pool(
    points: Array,
    voxel_size: PerAxis,
    *,
    features: Array | None = None,
    position: Literal["mean", "nearest", "center"] = "mean",
    reduce: Literal["mean", "nearest", "max"] = "mean",
    origin: PerAxis = 0,
    point_splits: Splits | None = None,
    capacity: int | None = None,
) -> PooledVoxels:
    """Make one point of each occupied voxel.

    The pooled points and features are differentiable to any order.

    Args:
        features: [N, C]: floating-point, int32 or int64. They keep their dtype.
        position: "nearest" is the point nearest to the voxel's centre, and the lowest index among
            equals.
        reduce: How features are pooled. The mean of integers is rounded towards zero. A NaN is
            larger than any number, and the first maximum takes the gradient.
        capacity: Fix the number of voxels, as in `voxelize`. An empty one has zeros, or with
            "center" the centre of cell 0.

    The other arguments are those of `voxelize`.
    """
    return _POOL.dispatch(
        points=points,
        voxel_size=voxel_size,
        point_splits=point_splits,
        origin=origin,
        features=features,
        position=position,
        reduce=reduce,
        capacity=capacity,
    )


def grid_subsample(
    points: Array,
    voxel_size: float,
    *,
    features: Array | None = None,
    labels: Array | None = None,
    point_splits: Splits | None = None,
    max_voxels: int | None = None,
    capacity: int | None = None,
) -> Subsample:
    """Subsample as KPConv does: the mean point, mean features and most frequent label of each cell.

    Each cloud has its own grid. On each axis its origin is
    `floor(lowest coordinate * (1 / voxel_size)) * voxel_size`, and a cell is
    `floor((p - origin) / voxel_size)`. Gradients are as in `voxel_pool`.

    Args:
        features: As for `voxel_pool`.
        labels: [N] int32. Ties go to the lowest.
        capacity: As for `voxel_pool`.

    The other arguments are those of `voxelize`.
    """
    return _SUBSAMPLE.dispatch(
        points=points,
        voxel_size=voxel_size,
        point_splits=point_splits,
        features=features,
        labels=labels,
        max_voxels=max_voxels,
        capacity=capacity,
    )


def _voxels_in(results: Sequence[Array]) -> Voxels:
    return Voxels(*results[-len(Voxels._fields) :])


def _voxel_shapes(op: Op[Any], tracer: Tracer, arguments: Arguments) -> list[Shaped]:
    (size, dim), splits = arguments["points"].shape, arguments["point_splits"]
    capacity, index = arguments["capacity"], arguments.get("index_dtype", "int64")
    voxels, listed = (
        op.length(tracer, capacity),
        op.length(tracer, None if capacity is None else size),
    )
    return [
        Shaped((voxels, dim), "int32"),
        Shaped((listed,), index),
        Shaped((voxels + 1,), "int64"),
        Shaped((2 if splits is None else splits.shape[0],), "int64"),
        Shaped((size,), index),
        Shaped((), "int64"),
    ]


class _Voxelize(Op[Voxels]):
    refused = ("voxel_size", "origin", "low", "high")

    def rehearse(self, arguments: dict[str, Any]) -> None:
        """Whether bounds rise is not known if one of them is an array."""
        known = not any(isinstance(arguments[side], Placeholder) for side in ("low", "high"))
        super().rehearse(arguments if known else {**arguments, "low": None})

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Voxels:
        return Voxels(*results)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return _voxel_shapes(self, tracer, arguments)


class _Pooling(Op[Pooled]):
    """Its first two results are the pooled points and features."""

    differentiable = ("points", "features")
    smooth_result = slice(2)

    def _sources(self, arguments: Arguments, results: Sequence[Array]) -> dict[str, Array | None]:
        """The point that each row, or each element, of those was taken from. None is a mean."""
        return {"points": None, "features": None}

    def _more_shapes(self, arguments: Arguments, rows: int) -> Shapes:
        raise NotImplementedError

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        shapes = _voxel_shapes(self, tracer, arguments)
        points, features, rows = arguments["points"], arguments["features"], shapes[0].shape[0]
        pooled = None if features is None else shaped_like(features, (rows, features.shape[1]))
        more = self._more_shapes(arguments, rows)
        return [Shaped(shapes[0].shape, compute_dtype(points)), pooled, *more, *shapes]

    def varies_with(self, arguments: Arguments) -> Sequence[tuple[str, ...]]:
        return [() if arguments.get("position") == "center" else ("points",), ("features",)]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        voxels = _voxels_in(results)
        kept = {"point_voxels": voxels.point_voxels, "splits": voxels.splits}
        return kept | self._sources(arguments, results)

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return {
            name: self._unpool(tracer, kept, part, kept[name])
            for name, part in zip(self.differentiable, gradient, strict=True)
            if name in wanted and name in kept and part is not None
        }

    def _unpool(
        self, tracer: Tracer, kept: Arguments, gradient: Array, sources: Array | None
    ) -> Array:
        voxels, splits = kept["point_voxels"], kept["splits"]
        if sources is None:
            counts = tracer.xp.clip(splits[1:] - splits[:-1], min=1)
            return rows_of(tracer.cast(gradient, compute_dtype(gradient)) / counts[:, None], voxels)
        chosen = rows_of(sources[:, None] if sources.ndim == 1 else sources, voxels)
        points = tracer.arange(voxels.shape[0], gradient)
        return tracer.xp.where(chosen == points[:, None], rows_of(gradient, voxels), 0)


class _Pool(_Pooling[PooledVoxels]):
    refused = ("voxel_size", "origin")

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> PooledVoxels:
        return PooledVoxels(results[0], results[1], _voxels_in(results))

    def _sources(self, arguments: Arguments, results: Sequence[Array]) -> dict[str, Array | None]:
        by_way = {"mean": None, "nearest": results[2], "max": results[3]}
        ways = {"points": arguments["position"], "features": arguments["reduce"]}
        return {name: by_way[way] for name, way in ways.items() if way != "center"}

    def _more_shapes(self, arguments: Arguments, rows: int) -> Shapes:
        features = arguments["features"]
        ways = arguments["position"], None if features is None else arguments["reduce"]
        return [
            Shaped((rows,), "int64") if "nearest" in ways else None,
            Shaped((rows, features.shape[1]), "int64") if "max" in ways else None,
        ]


class _Subsample(_Pooling[Subsample]):
    refused = ("voxel_size",)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Subsample:
        return Subsample(results[0], results[1], results[2], _voxels_in(results))

    def _more_shapes(self, arguments: Arguments, rows: int) -> Shapes:
        return [None if arguments["labels"] is None else Shaped((rows,), "int32")]


_VOXELIZE = _Voxelize("voxelize")
_POOL = _Pool("voxel_pool")
_SUBSAMPLE = _Subsample("grid_subsample")
