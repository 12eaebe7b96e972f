"""The vectors and distances of pairs."""

import math
from collections.abc import Sequence
from typing import Any

from nearfield._knn_result import KnnResult
from nearfield._neighbors import QUERY_INDICES, Neighbors
from nearfield._ops.grouping import spread
from nearfield._pairs import PairList
from nearfield._runtime import _core
from nearfield._runtime.call import Array, Call, Splits, shape_of
from nearfield._runtime.op import Arguments, Gradients, Names, Op, Shaped, Shapes, compute_dtype
from nearfield._runtime.tracing import Tracer

__all__ = ["pair_vectors"]


def pair_vectors(
    points: Array,
    queries: Array | None,
    neighbors: Neighbors | KnnResult,
    *,
    box: Array | Sequence[Any] | None = None,
    query_splits: Splits | None = None,
) -> Array:
    """Return `(point - query) + shift @ box` for each pair, and zeros in unused slots.

    The result is like `neighbors.indices` with a last axis of D more, and has the bits that the
    search took its distances from. It is differentiable to any order in points,
    queries and box, which gives forces and stresses.

    Args:
        points: [N, D] or [B, N, D].
        queries: [M, D] or [B, M, D], or None for the points.
        neighbors: The result of either search.
        box: That of the search, if it had one.
        query_splits: For a list of your own in a ragged batch with a box per cloud.
    """
    if query_splits is None and isinstance(neighbors, PairList):
        query_splits = neighbors._query_splits
    queries = points if queries is None else queries
    return _VECTORS.dispatch(
        points=points, queries=queries, neighbors=neighbors, box=box, query_splits=query_splits
    )


class _Vectors(Op[Array]):
    differentiable = ("points", "queries", "box")

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        (vectors,) = super().run(call, arguments)
        shape = [*shape_of(arguments["neighbors"].indices), vectors.shape[-1]]
        if isinstance(vectors, _core.Tensor):
            return [_core.reshaped(call.context, vectors, shape)]
        if hasattr(vectors, "reshape"):
            return [vectors.reshape(shape)]
        return [vectors.__array_namespace__().reshape(vectors, tuple(shape))]

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        points, pairs = arguments["points"], arguments["neighbors"].indices.shape
        return [Shaped((*pairs, points.shape[-1]), compute_dtype(points))]

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        xp, points, queries, box = tracer.xp, kept["points"], kept["queries"], kept["box"]
        indices = tracer.cast(kept["neighbors"].indices.reshape(-1), "int64")
        rows = tracer.cast(QUERY_INDICES.dispatch(neighbors=kept["neighbors"]), "int64")
        used = (indices >= 0) & (indices < points.shape[-2]) & (rows >= 0)
        dim, box_per_cloud = points.shape[-1], box is not None and box.ndim == 3
        clouds = xp.zeros_like(rows)
        if points.ndim == 3:
            clouds = rows // max(queries.shape[1], 1)
            indices = indices + clouds * points.shape[1]
        elif box_per_cloud and kept["query_splits"] is not None:
            # Adding zero packs the splits, which PyTorch would warn of doing itself.
            ends = tracer.cast(kept["query_splits"][1:-1], "int64") + 0
            clouds = xp.searchsorted(ends, rows, side="right")
        gradient = gradient.reshape(-1, dim)

        def add_up(values: Array, targets: Array, like: Array) -> Array:
            flat = math.prod(like.shape) // values.shape[1], values.shape[1]
            sums = spread(values, xp.where(used, targets, -1), None, flat)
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
            found["box"] = tracer.moved(add_up(terms, boxes, box), box)
        return found


_VECTORS = _Vectors("pair_vectors")


def distance_gradients(
    tracer: Tracer, kept: Arguments, gradient: Array, wanted: Names
) -> Gradients:
    """`kept` has the arguments of `pair_vectors`, the "metric", and for "l2" the "distances"."""
    own = kept["queries"] is None
    if own:
        kept = {**kept, "queries": kept["points"]}
        wanted = {*wanted, "queries"} if "points" in wanted else wanted
    vectors = _VECTORS.dispatch(**{name: kept[name] for name in _VECTORS.parameters})
    slopes = _slopes(tracer, kept["metric"], vectors, kept["distances"])
    found = _VECTORS.backward(tracer, kept, slopes * gradient[..., None], wanted)
    if own and "points" in wanted:
        found["points"] = found["points"] + found.pop("queries")
    return found


def _slopes(tracer: Tracer, metric: str, vectors: Array, distances: Array) -> Array:
    xp = tracer.xp
    if metric == "squared":
        return 2 * vectors
    if metric == "l2":
        # The length of a zero vector has no slope, and counts as flat.
        return vectors / xp.where(distances > 0, distances, math.inf)[..., None]
    if metric == "l1":
        return xp.sign(vectors)
    axes = tracer.arange(vectors.shape[-1], vectors)
    return xp.sign(vectors) * (axes == xp.argmax(abs(vectors), -1)[..., None])
