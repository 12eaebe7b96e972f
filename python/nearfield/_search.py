"""Neighbour search."""

from collections.abc import Sequence
from typing import Any, Literal

from nearfield import _core
from nearfield._call import Array, Call, dtype_name
from nearfield._neighbors import Neighbors


def radius_search(
    points: Array,
    queries: Array | None = None,
    *,
    radius: float | Array,
    max_neighbors: int | None = None,
    sort: Literal["index", "distance"] | None = None,
    capacity: int | None = None,
    point_splits: Array | Sequence[int] | None = None,
    query_splits: Array | Sequence[int] | None = None,
    index_dtype: Any = "int64",
    metric: Literal["l2", "l1", "linf"] = "l2",
    squared: bool = False,
    return_distances: bool = True,
    exclude_self: bool = False,
    exclude_coincident: bool = False,
    check: bool = True,
) -> Neighbors:
    """Find all points within `radius` of each query, exactly.

    A squared distance is `((dx*dx + dy*dy) + dz*dz) + ...`, each step rounded in the points' dtype
    (float32 for 16-bit points), and has the same bits on every device. A point or query with a NaN
    or an infinity matches nothing. On a GPU the call waits to learn the number of pairs, unless
    `capacity` is given.

    Args:
        points: [N, D], or [B, N, D] for a dense batch, which gives indices local to each cloud.
        queries: [M, D] or [B, M, D]. None searches the points themselves.
        radius: Inclusive. A number, or one per query: [M] or [B, M].
        max_neighbors: Keep at most this many per query: the nearest, and the lowest indices among
            equals.
        sort: The order within a row. None is any order, but the same on every run.
        capacity: Fix the number of pairs. The result is the start of the full one, padded with -1
            and infinity. With `sort=None`, the row that is cut keeps its nearest.
        point_splits: [B + 1], rising from 0 to N: the clouds of a ragged batch. Indices count into
            all N points.
        query_splits: Likewise, for the queries.
        index_dtype: int64 or int32, by name or as any framework's dtype.
        metric: Euclidean, Manhattan or Chebyshev distance.
        squared: Return "l2" distances without the root. No effect on the other metrics.
        return_distances: If false, `.distances` is None, and the points may require a gradient.
        exclude_self: Drop each query's own index. Not with separate queries.
        exclude_coincident: Drop every point that has the query's coordinates.
        check: Check splits and radii, for one wait on a GPU. If false, a bad radius matches
            nothing, and so do the points past the last split, or all if the splits fall or overrun.
    """
    call = Call("radius_search", "points", points)
    return_distances = bool(return_distances)
    found = _core.radius_search(
        call.context,
        call.tensor("points", points, differentiable=return_distances),
        call.optional("queries", queries, differentiable=return_distances),
        call.number_or_tensor("radius", radius),
        None if max_neighbors is None else call.integer("max_neighbors", max_neighbors),
        sort,
        None if capacity is None else call.integer("capacity", capacity),
        call.splits("point_splits", point_splits),
        call.splits("query_splits", query_splits),
        dtype_name(index_dtype),
        metric,
        bool(squared),
        return_distances,
        bool(exclude_self),
        bool(exclude_coincident),
        bool(check),
    )
    return Neighbors._from_search(call, found)
