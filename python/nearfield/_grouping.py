"""Reading features and coordinates through the indices of a search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield import _core
from nearfield._call import Array, Call, Splits
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList
from nearfield._tracing import differentiate, pair_gradients, tracer_of


def gather(features: Array, indices: Array, *, fill: complex = 0, check: bool = True) -> Array:
    """Return the rows of `features` that `indices` name.

    Under PyTorch it is differentiable to any order, with the same bits on every run and device.

    Args:
        features: [N] or [N, C], of any dtype; or a dense batch, [B, N, C].
        indices: int32 or int64 of any shape, which gives [...] or [..., C]. For a dense batch
            [B, ...], local to each cloud, which gives [B, ..., C].
        fill: What -1 gives. It has to fit the dtype, and takes no gradient.
        check: Raise IndexError for an index below -1 or past the last row, for one wait on a GPU.
            If false, it counts as -1.
    """
    if tracer := tracer_of(features, indices):
        arguments = {"features": features, "indices": indices, "fill": fill, "check": check}
        return tracer.call("gather", arguments)
    call = Call("gather", "features", features)
    if call.carries_gradient(features=features):
        indices = call.own_kind("indices", indices)
        return differentiate("gather", features=features, indices=indices, fill=fill, check=check)
    rows = call.result(
        _core.gather(
            call.context,
            call.tensor("features", features),
            call.tensor("indices", indices),
            call.fill(fill),
            bool(check),
        )
    )
    return with_record_type(rows, features)


def with_record_type(rows: Array, source: Array) -> Array:
    """NumPy's records come back from the library as plain bytes."""
    opaque = isinstance(rows, np.ndarray) and rows.dtype.kind == "V"
    return rows.view(source.dtype) if opaque else rows


def interpolate(features: Array, indices: Array, weights: Array, *, check: bool = True) -> Array:
    """Return `(gather(features, indices) * weights[..., None]).sum(-2)`, without the gathered rows.

    The sum runs in order along the last axis of `indices`, with compensation beyond 1,024 terms,
    and skips -1 whatever its weight. The result has the floating-point dtype of the features;
    16-bit ones are summed in float32. Under PyTorch it is differentiable to any order in features
    and weights.

    Args:
        features: [N], [N, C] or [B, N, C], as in `gather`.
        indices: [..., k], or [B, ..., k] for a dense batch.
        weights: With the shape of the indices. They are used as given.
        check: As in `gather`.
    """
    if tracer := tracer_of(features, indices, weights):
        arguments = {"features": features, "indices": indices, "weights": weights, "check": check}
        return tracer.call("interpolate", arguments)
    call = Call("interpolate", "features", features)
    if call.carries_gradient(features=features, weights=weights):
        indices, weights = call.own_kind("indices", indices), call.own_kind("weights", weights)
        return differentiate(
            "interpolate", features=features, indices=indices, weights=weights, check=check
        )
    return call.result(
        _core.interpolate(
            call.context,
            call.tensor("features", features),
            call.tensor("indices", indices),
            call.tensor("weights", weights),
            bool(check),
        )
    )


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
    search took its distances from. Under PyTorch it is differentiable to any order in points,
    queries and box, which gives forces and stresses.

    Args:
        points: [N, D] or [B, N, D].
        queries: [M, D] or [B, M, D], or None for the points.
        neighbors: The result of either search.
        box: That of the search, if it had one.
        query_splits: For a list of your own in a ragged batch with a box per cloud.
    """
    if not isinstance(neighbors, PairList):
        raise TypeError(
            f"pair_vectors: neighbors must come from a search, got {type(neighbors).__name__}"
        )
    queries = points if queries is None else queries
    query_splits = neighbors._query_splits if query_splits is None else query_splits
    if tracer := tracer_of(points, queries, box, query_splits, neighbors._indices):
        arguments = {
            "points": points,
            "queries": queries,
            "neighbors": neighbors,
            "box": box,
            "query_splits": query_splits,
        }
        return tracer.call("pair_vectors", arguments)
    call = Call("pair_vectors", "points", points)
    if call.carries_gradient(points=points, queries=queries, box=box):
        return pair_gradients().differentiable_pair_vectors(
            call, points, queries, box, neighbors, query_splits
        )
    vectors = _core.pair_vectors(
        call.context,
        call.tensor("points", points),
        call.tensor("queries", queries),
        *neighbors._pairs(call),
        None if box is None else call.box(box),
        call.splits("query_splits", query_splits),
    )
    shape = [*neighbors.indices.shape, vectors.shape[1]]
    if isinstance(vectors, _core.Tensor):
        return call.result(_core.reshaped(call.context, vectors, shape))
    return call.result(vectors).reshape(shape)
