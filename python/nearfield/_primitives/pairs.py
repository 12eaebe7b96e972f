"""The vectors and distances of pairs, with their derivatives."""

import math
from collections.abc import Collection
from typing import Any

from nearfield._call import Array
from nearfield._grouping import pair_vectors
from nearfield._primitives.base import (
    Arguments,
    Engine,
    Primitive,
    Rule,
    Shaped,
    Shapes,
    Unknown,
    compute_dtype,
)
from nearfield._primitives.grouping import spread
from nearfield._primitives.kinds import ARRAY, BOX, LIST, SPLITS, Optional
from nearfield._primitives.lists import QUERY_INDICES


class _Vectors(Primitive):
    differentiable = ("points", "queries", "box")

    def run(self, arguments: Arguments) -> Any:
        return pair_vectors(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        points, pairs = arguments["points"], arguments["neighbors"].indices.shape
        return (Shaped((*pairs, points.shape[-1]), compute_dtype(points)),)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        xp, points, queries, box = engine.xp, kept["points"], kept["queries"], kept["box"]
        indices = engine.widened(kept["neighbors"].indices.reshape(-1))
        rows = engine.widened(engine.apply(QUERY_INDICES, {"neighbors": kept["neighbors"]}))
        used = (indices >= 0) & (indices < points.shape[-2]) & (rows >= 0)
        dim, box_per_cloud = points.shape[-1], box is not None and box.ndim == 3
        clouds = xp.zeros_like(rows)
        if points.ndim == 3:
            clouds = rows // max(queries.shape[1], 1)
            indices = indices + clouds * points.shape[1]
        elif box_per_cloud and kept["query_splits"] is not None:
            # Adding zero packs the splits, which PyTorch would warn of doing itself.
            ends = engine.widened(kept["query_splits"][1:-1]) + 0
            clouds = xp.searchsorted(ends, rows, side="right")
        gradient = gradient.reshape(-1, dim)

        def add_up(values: Array, targets: Array, like: Array) -> Array:
            flat = math.prod(like.shape) // values.shape[1], values.shape[1]
            sums = spread(engine, values, xp.where(used, targets, -1), None, flat)
            return sums.reshape(like.shape)

        found = {}
        if "points" in wanted:
            found["points"] = add_up(gradient, indices, points)
        if "queries" in wanted:
            found["queries"] = -add_up(gradient, rows, queries)
        if "box" in wanted:
            shifts = kept["neighbors"].shifts.reshape(-1, dim)
            if box.ndim == 1:
                terms = shifts * gradient
            else:
                terms = (shifts[:, :, None] * gradient[:, None]).reshape(-1, dim * dim)
            boxes = clouds if box_per_cloud else xp.zeros_like(rows)
            found["box"] = engine.moved(add_up(terms, boxes, box), box)
        return found


PAIR_VECTORS = _Vectors(
    "pair_vectors",
    {
        "points": ARRAY,
        "queries": ARRAY,
        "neighbors": LIST,
        "box": Optional(BOX),
        "query_splits": Optional(SPLITS),
    },
    "out",
)


class _Distances(Rule):
    """Those that a search has found. `queries` is None where they are the points."""

    name = "distances"
    differentiable = ("points", "queries", "box")

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        metric, layout = arguments["metric"], arguments["neighbors"]
        kind = "squared" if metric == "l2" and arguments["squared"] else metric
        kept = {name: arguments[name] for name in (*self.differentiable, "neighbors")}
        kept["query_splits"] = layout._query_splits
        return kept | {"kind": kind, "distances": result if kind == "l2" else None}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        own = kept["queries"] is None
        if own:
            kept = {**kept, "queries": kept["points"]}
            wanted = {*wanted, "queries"} if "points" in wanted else wanted
        vectors = engine.apply(PAIR_VECTORS, {name: kept[name] for name in PAIR_VECTORS.parameters})
        slopes = _slopes(engine, kept["kind"], vectors, kept["distances"])
        found = PAIR_VECTORS.backward(engine, kept, slopes * gradient[..., None], wanted)
        if own and "points" in wanted:
            found["points"] = found["points"] + found.pop("queries")
        return found


def _slopes(engine: Engine, kind: str, vectors: Array, distances: Array) -> Array:
    xp = engine.xp
    if kind == "squared":
        return 2 * vectors
    if kind == "l2":
        # The length of a zero vector has no slope, and counts as flat.
        return vectors / xp.where(distances > 0, distances, math.inf)[..., None]
    if kind == "l1":
        return xp.sign(vectors)
    axes = engine.arange(vectors.shape[-1], vectors)
    return xp.sign(vectors) * (axes == xp.argmax(abs(vectors), -1)[..., None])


DISTANCES = _Distances()

PRIMITIVES = (PAIR_VECTORS,)
