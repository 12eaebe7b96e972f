"""Voxelizing and pooling as primitives. The results of each end with the arrays of `Voxels`."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from nearfield._call import Array
from nearfield._primitives.base import (
    Arguments,
    Engine,
    Primitive,
    Rule,
    Shaped,
    Shapes,
    Unknown,
    compute_dtype,
    shaped_like,
)
from nearfield._primitives.dry_run import Placeholder
from nearfield._primitives.kinds import (
    ARRAY,
    DTYPE,
    FLAG,
    INTEGER,
    NUMBERS_OR_ARRAY,
    SPLITS,
    WORD,
    Optional,
)
from nearfield._voxels import PooledVoxels, Subsample, Voxels, grid_subsample, pool, voxelize
from nearfield.torch._autograd import attach
from nearfield.torch._ragged import rows_of


def attach_pooled(values: Array, pooled: Array, voxels: Voxels, sources: Array | None) -> Any:
    """`sources` names the point that each row, or each element, was taken from. None is a mean."""
    splits = voxels.splits if sources is None else None
    kept = {"point_voxels": voxels.point_voxels, "splits": splits, "sources": sources}
    return attach(_POOLED, {"values": values, **kept}, pooled)


def _voxels_in(result: Sequence[Array]) -> Voxels:
    return Voxels(*result[-len(Voxels._fields) :])


def _unpool(gradient: Array, point_voxels: Array, splits: Array, sources: Array | None) -> Any:
    if sources is None:
        wide = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
        return rows_of(wide / (splits[1:] - splits[:-1])[:, None], point_voxels)
    points = torch.arange(point_voxels.shape[0], device=gradient.device)
    chosen = rows_of(sources[:, None] if sources.ndim == 1 else sources, point_voxels)
    return rows_of(gradient, point_voxels).where(chosen == points[:, None], 0)


class _Pooled(Rule):
    """One array of a plain call, which has a gradient only if its own source has."""

    name = "pooled"
    differentiable = ("values",)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name != "values"}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return {"values": _unpool(gradient, **kept)}


_POOLED = _Pooled()


def _voxel_shapes(arguments: Arguments, unknown: Unknown) -> list[Shaped]:
    (size, dim), splits = arguments["points"].shape, arguments["point_splits"]
    capacity, index = arguments.get("capacity"), arguments.get("index_dtype", "int64")
    voxels, listed = (unknown(), unknown()) if capacity is None else (capacity, size)
    return [
        Shaped((voxels, dim), "int32"),
        Shaped((listed,), index),
        Shaped((voxels + 1,), "int64"),
        Shaped((2 if splits is None else splits.shape[0],), "int64"),
        Shaped((size,), index),
        Shaped((), "int64"),
    ]


class _Voxelize(Primitive):
    read_as_numbers = ("voxel_size", "origin")
    refused = (*read_as_numbers, "low", "high")

    def run(self, arguments: Arguments) -> Any:
        options = dict(arguments)
        bounds = options.pop("low"), options.pop("high")
        return tuple(voxelize(**options, bounds=None if bounds[0] is None else bounds))

    def rehearse(self, arguments: Arguments) -> None:
        """Whether bounds rise is not known if one of them is an array."""
        known = not any(isinstance(arguments[side], Placeholder) for side in ("low", "high"))
        self.run(arguments if known else {**arguments, "low": None})

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return _voxel_shapes(arguments, unknown)

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        return Voxels(*result)


class _Pooling(Primitive):
    """Its first two results are the pooled points and features."""

    differentiable = ("points", "features")
    refused = read_as_numbers = ("voxel_size", "origin")
    smooth_result = slice(2)

    def _sources(self, arguments: Arguments, result: Sequence[Array]) -> dict[str, Array | None]:
        """Those of each argument that the results vary with."""
        return {"points": None, "features": None}

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        shapes = _voxel_shapes(arguments, unknown)
        points, features, rows = arguments["points"], arguments["features"], shapes[0].shape[0]
        pooled = None if features is None else shaped_like(features, (rows, features.shape[1]))
        more = self._more_shapes(arguments, rows)
        return [Shaped(shapes[0].shape, compute_dtype(points)), pooled, *more, *shapes]

    def _more_shapes(self, arguments: Arguments, rows: int) -> Shapes:
        raise NotImplementedError

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        voxels = _voxels_in(result)
        kept = {"point_voxels": voxels.point_voxels, "splits": voxels.splits}
        return kept | self._sources(arguments, result)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return {
            name: _unpool(part, kept["point_voxels"], kept["splits"], kept[name])
            for name, part in zip(self.differentiable, gradient, strict=True)
            if name in wanted and name in kept
        }


class _Pool(_Pooling):
    def run(self, arguments: Arguments) -> Any:
        voxels, *pooled = pool(**arguments)
        return *pooled, *voxels

    def _sources(self, arguments: Arguments, result: Sequence[Array]) -> dict[str, Array | None]:
        by_way = {"mean": None, "nearest": result[2], "max": result[3]}
        ways = {"points": arguments["position"], "features": arguments["reduce"]}
        return {name: by_way[way] for name, way in ways.items() if way != "center"}

    def _more_shapes(self, arguments: Arguments, rows: int) -> Shapes:
        features = arguments["features"]
        ways = arguments["position"], None if features is None else arguments["reduce"]
        return [
            Shaped((rows,), "int64") if "nearest" in ways else None,
            Shaped((rows, features.shape[1]), "int64") if "max" in ways else None,
        ]

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        return PooledVoxels(result[0], result[1], _voxels_in(result))


class _Subsample(_Pooling):
    def run(self, arguments: Arguments) -> Any:
        *pooled, voxels = grid_subsample(**arguments)
        return *pooled, *voxels

    def _more_shapes(self, arguments: Arguments, rows: int) -> Shapes:
        return [None if arguments["labels"] is None else Shaped((rows,), "int32")]

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        return Subsample(result[0], result[1], result[2], _voxels_in(result))


_GRID = {"points": ARRAY, "voxel_size": NUMBERS_OR_ARRAY, "point_splits": Optional(SPLITS)}
_POOLED_ARRAYS = ("pooled_points", "pooled_features?")

PRIMITIVES = (
    _Voxelize(
        "voxelize",
        {
            **_GRID,
            "origin": NUMBERS_OR_ARRAY,
            **dict.fromkeys(("low", "high"), Optional(NUMBERS_OR_ARRAY)),
            **dict.fromkeys(("max_points", "max_voxels", "capacity"), Optional(INTEGER)),
            "index_dtype": DTYPE,
            "check": FLAG,
        },
        *Voxels._fields,
    ),
    _Pool(
        "voxel_pool",
        {
            **_GRID,
            "origin": NUMBERS_OR_ARRAY,
            "features": Optional(ARRAY),
            "position": WORD,
            "reduce": WORD,
        },
        *_POOLED_ARRAYS,
        "nearest?",
        "largest?",
        *Voxels._fields,
    ),
    _Subsample(
        "grid_subsample",
        {
            **_GRID,
            "features": Optional(ARRAY),
            "labels": Optional(ARRAY),
            "max_voxels": Optional(INTEGER),
        },
        *_POOLED_ARRAYS,
        "pooled_labels?",
        *Voxels._fields,
    ),
)
