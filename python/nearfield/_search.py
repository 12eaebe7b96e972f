"""Neighbour search."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from nearfield import _core
from nearfield._call import Array, Call, Splits, dtype_name
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList
from nearfield._tracing import pair_gradients, tracer_of

Metric: TypeAlias = Literal["l2", "l1", "linf"]


class Indexed:
    """Stands in for the points of a search, where a SpatialIndex holds them."""

    __slots__ = ("core", "points", "splits")

    def __init__(self, core: Any, points: Array, splits: Splits | None) -> None:
        """`core` is None for an index that was made while tracing."""
        self.core, self.points, self.splits = core, points, splits


class _Search:
    """The points, queries and box of one call."""

    __slots__ = ("box", "call", "index", "points", "queries")

    def __init__(self, op: str, points: Array, queries: Array | None, box: Array | None) -> None:
        self.index = points if isinstance(points, Indexed) else None
        self.points = points if self.index is None else self.index.points
        self.queries, self.box = queries, box
        if self.index is None or queries is None:
            self.call = Call(op, "points", self.points)
        else:
            self.call = Call(op, "queries", queries)

    def sets(self) -> tuple[_core.Tensor | _core.SpatialIndex, _core.Tensor | None]:
        source = self.call.tensor("points", self.points) if self.index is None else self.index.core
        return source, self.call.optional("queries", self.queries)

    def periodic_box(
        self, periodic: bool | Sequence[bool]
    ) -> tuple[_core.Tensor | None, list[bool]]:
        flags = [] if periodic is True else self.call.flags("periodic", periodic)
        return None if self.box is None else self.call.box(self.box), flags

    def finish(self, found: PairList, shared: tuple[Any, ...], squared: bool) -> None:
        """Give the result what its vectors and gradients will need."""
        point_splits, query_splits, _, metric, *_ = shared
        if self.box is not None:
            if self.queries is None and self.index is not None:
                point_splits = self.call.splits("point_splits", self.index.splits)
            splits = point_splits if self.queries is None else query_splits
            found._query_splits = self.call.copy(splits)
        if found._distances is not None and self.call.carries_gradient(
            points=self.points, queries=self.queries, box=self.box
        ):
            queries = self.points if self.queries is None else self.queries
            pair_gradients().attach_distances(
                self.call, found, self.points, queries, self.box, metric, squared
            )


def _shared(
    call: Call,
    point_splits: Splits | None,
    query_splits: Splits | None,
    index_dtype: Any,
    metric: str,
    exclude_self: bool,
    exclude_coincident: bool,
    check: bool,
) -> tuple[Any, ...]:
    """The options that all searches have."""
    return (
        call.splits("point_splits", point_splits),
        call.splits("query_splits", query_splits),
        dtype_name(index_dtype),
        metric,
        bool(exclude_self),
        bool(exclude_coincident),
        bool(check),
    )


def radius_search(
    points: Array,
    queries: Array | None = None,
    *,
    radius: float | Array,
    max_neighbors: int | None = None,
    sort: Literal["index", "distance"] | None = None,
    capacity: int | None = None,
    half: bool = False,
    strict: bool = False,
    point_splits: Splits | None = None,
    query_splits: Splits | None = None,
    index_dtype: Any = "int64",
    metric: Metric = "l2",
    squared: bool = False,
    return_distances: bool = True,
    exclude_self: bool = False,
    exclude_coincident: bool = False,
    box: Array | Sequence[Any] | None = None,
    periodic: bool | Sequence[bool] = True,
    check: bool = True,
) -> Neighbors:
    """Find all points within `radius` of each query, exactly.

    A squared distance is `((dx*dx + dy*dy) + dz*dz) + ...`, each step rounded in the points' dtype
    (float32 for 16-bit points), and has the same bits on every device. A point or query with a NaN
    or an infinity matches nothing. On a GPU the call waits to learn the number of pairs, unless
    `capacity` is given. Under PyTorch, distances are differentiable in points, queries and box.

    Args:
        points: [N, D], or [B, N, D] for a dense batch, which gives indices local to each cloud.
        queries: [M, D] or [B, M, D]. None searches the points themselves.
        radius: Inclusive. A number, or one per query: [M] or [B, M].
        max_neighbors: Keep at most this many per query: the nearest, and the lowest indices among
            equals.
        sort: The order within a row. None is any order, but the same on every run.
        capacity: Fix the number of pairs. The result is the start of the full one, padded with -1
            and infinity. With `sort=None`, the row that is cut keeps its nearest.
        half: List each pair once, in the row of its lower index; a point's own images if the first
            shift that is not zero is positive. Needs one radius, and no separate queries.
        strict: Leave out the pairs at exactly the radius.
        point_splits: [B + 1], rising from 0 to N: the clouds of a ragged batch. Indices count into
            all N points.
        query_splits: Likewise, for the queries.
        index_dtype: int64 or int32, by name or as any framework's dtype.
        metric: Euclidean, Manhattan or Chebyshev distance.
        squared: Return "l2" distances without the root. No effect on the other metrics.
        return_distances: If false, `.distances` is None.
        exclude_self: Drop each query's own index, and in a box only with the zero shift. Not with
            separate queries.
        exclude_coincident: Drop every point, or image of one, that has the query's coordinates.
        box: Edge lengths [D], or cell vectors as rows: [D, D] or [B, D, D]. The vector of a pair is
            then `(p - q) + shift @ box`, and every image in range counts. Points may lie outside.
        periodic: Whether the box repeats: one flag, or one per axis. Those need a box.
        check: Check splits, radii and box, for a wait on a GPU. If false, a bad radius or box
            matches nothing, and so do the points past the last split, or all if the splits fall or
            overrun.
    """
    if tracer := tracer_of(points, queries, radius, point_splits, query_splits, box):
        arguments = {
            "points": points,
            "queries": queries,
            "radius": radius,
            "max_neighbors": max_neighbors,
            "sort": sort,
            "capacity": capacity,
            "half": half,
            "strict": strict,
            "point_splits": point_splits,
            "query_splits": query_splits,
            "index_dtype": index_dtype,
            "metric": metric,
            "squared": squared,
            "return_distances": return_distances,
            "exclude_self": exclude_self,
            "exclude_coincident": exclude_coincident,
            "box": box,
            "periodic": periodic,
            "check": check,
        }
        return tracer.call("radius_search", arguments)  # type: ignore[no-any-return]
    search = _Search("radius_search", points, queries, box)
    call = search.call
    shared = _shared(
        call,
        point_splits,
        query_splits,
        index_dtype,
        metric,
        exclude_self,
        exclude_coincident,
        check,
    )
    arrays = _core.radius_search(
        call.context,
        *search.sets(),
        call.number_or_tensor("radius", radius),
        call.limit("max_neighbors", max_neighbors),
        sort,
        call.limit("capacity", capacity),
        bool(half),
        bool(strict),
        bool(squared),
        bool(return_distances),
        *search.periodic_box(periodic),
        shared,
    )
    found = Neighbors._from_search(call, arrays)
    search.finish(found, shared, squared)
    return found


def knn(
    points: Array,
    queries: Array | None = None,
    *,
    k: int,
    max_radius: float | Array | None = None,
    point_splits: Splits | None = None,
    query_splits: Splits | None = None,
    index_dtype: Any = "int64",
    metric: Metric = "l2",
    squared: bool = False,
    return_distances: bool = True,
    exclude_self: bool = False,
    exclude_coincident: bool = False,
    box: Array | Sequence[Any] | None = None,
    periodic: bool | Sequence[bool] = True,
    check: bool = True,
) -> KnnResult:
    """Find the k nearest points of each query, exactly.

    Rows come nearest first. Ties go to the lowest index, and then to the lowest shift. Where there
    are fewer than k, -1 and infinity fill the row. On a GPU the call only waits for its checks.

    Args:
        k: At least 1, and as large as you like.
        max_radius: Inclusive. A number, or one per query.

    The other arguments, and the distances, are those of `radius_search`.
    """
    if tracer := tracer_of(points, queries, max_radius, point_splits, query_splits, box):
        arguments = {
            "points": points,
            "queries": queries,
            "k": k,
            "max_radius": max_radius,
            "point_splits": point_splits,
            "query_splits": query_splits,
            "index_dtype": index_dtype,
            "metric": metric,
            "squared": squared,
            "return_distances": return_distances,
            "exclude_self": exclude_self,
            "exclude_coincident": exclude_coincident,
            "box": box,
            "periodic": periodic,
            "check": check,
        }
        return tracer.call("knn", arguments)  # type: ignore[no-any-return]
    search = _Search("knn", points, queries, box)
    call = search.call
    shared = _shared(
        call,
        point_splits,
        query_splits,
        index_dtype,
        metric,
        exclude_self,
        exclude_coincident,
        check,
    )
    arrays = _core.knn(
        call.context,
        *search.sets(),
        call.integer("k", k),
        None if max_radius is None else call.number_or_tensor("max_radius", max_radius),
        bool(squared),
        bool(return_distances),
        *search.periodic_box(periodic),
        shared,
    )
    found = KnnResult(call, arrays)
    search.finish(found, shared, squared)
    return found


def ball_query(
    points: Array,
    centers: Array | None = None,
    *,
    radius: float | Array,
    nsample: int,
    pad: Literal["first", -1] = "first",
    return_counts: bool = False,
    point_splits: Splits | None = None,
    query_splits: Splits | None = None,
    index_dtype: Any = "int64",
    metric: Metric = "l2",
    exclude_self: bool = False,
    exclude_coincident: bool = False,
    check: bool = True,
) -> Any:
    """Find the lowest indices among the points nearer than `radius` to each center, as PointNet++.

    The result is [M, nsample], or [B, M, nsample] for a dense batch, and rises along each row.

    Args:
        centers: [M, D] or [B, M, D]. None takes the points themselves.
        radius: Exclusive. A number, or one per center.
        nsample: The length of a row.
        pad: What fills a short row. "first" repeats its first index; a row without one gets the
            first index of its cloud, or -1 if that is empty. `gather` and `interpolate` skip -1.
        return_counts: Also return how many of each row are not padding: [M] or [B, M] int64.

    The other arguments are those of `radius_search`.
    """
    if pad not in ("first", -1):
        raise ValueError(f"ball_query: pad must be 'first' or -1, got {pad!r}")
    if tracer := tracer_of(points, centers, radius, point_splits, query_splits):
        arguments = {
            "points": points,
            "centers": centers,
            "radius": radius,
            "nsample": nsample,
            "point_splits": point_splits,
            "query_splits": query_splits,
            "index_dtype": index_dtype,
            "metric": metric,
            "exclude_self": exclude_self,
            "exclude_coincident": exclude_coincident,
            "check": check,
            "pad_with_first": pad == "first",
        }
        found = tracer.call("ball_query", arguments)
        return tuple(found) if return_counts else found[0]
    call = Call("ball_query", "points", points)
    indices, counts = _core.ball_query(
        call.context,
        call.tensor("points", points),
        call.optional("centers", centers),
        call.number_or_tensor("radius", radius),
        call.integer("nsample", nsample),
        pad == "first",
        _shared(
            call,
            point_splits,
            query_splits,
            index_dtype,
            metric,
            exclude_self,
            exclude_coincident,
            check,
        ),
    )
    return (call.result(indices), call.result(counts)) if return_counts else call.result(indices)
