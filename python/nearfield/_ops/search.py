"""Neighbour search."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._ops.pairs import distance_gradients
from nearfield._pairs import PairList
from nearfield._runtime.call import SEQUENCES, Array, Call, Splits, dtype_name, shape_of
from nearfield._runtime.kinds import SPLITS
from nearfield._runtime.op import Arguments, Gradients, Names, Op, Shaped, Shapes, compute_dtype
from nearfield._runtime.tracing import Tracer

__all__ = ["ball_query", "knn", "pairs_within", "radius_search"]

Metric: TypeAlias = Literal["l2", "l1", "linf"]
Found = TypeVar("Found")
Listed = TypeVar("Listed", bound=PairList)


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
    periodic: bool | Sequence[Any] | Array = True,
    check: bool = True,
) -> Neighbors:
    """Find all points within `radius` of each query, exactly.

    A squared distance is `((dx*dx + dy*dy) + dz*dz) + ...`, each step rounded in the points' dtype
    (float32 for 16-bit points), and has the same bits on every device. A point or query with a NaN
    or an infinity matches nothing. On a GPU the call waits to learn the number of pairs, unless
    `capacity` is given. Distances are differentiable in points, queries and box.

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
        periodic: Whether the box repeats: one flag, one per axis, or [B, D] with a row for each
            cloud, so that molecules, slabs and crystals share a batch. The last two need a box.
        check: Check splits, radii and box, for a wait on a GPU. If false, a bad radius or box
            matches nothing, and so do the points past the last split, or all if the splits fall or
            overrun.
    """
    by_cloud = periodic is not True and _has_rows(periodic)
    return _RADIUS_SEARCH.dispatch(
        points=points,
        queries=queries,
        radius=radius,
        max_neighbors=max_neighbors,
        sort=sort,
        capacity=capacity,
        half=half,
        strict=strict,
        squared=squared,
        return_distances=return_distances,
        box=box,
        periodic=True if by_cloud else periodic,
        periodic_by_cloud=periodic if by_cloud else None,
        point_splits=point_splits,
        query_splits=query_splits,
        index_dtype=index_dtype,
        metric=metric,
        exclude_self=exclude_self,
        exclude_coincident=exclude_coincident,
        check=check,
    )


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
    periodic: bool | Sequence[Any] | Array = True,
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
    by_cloud = periodic is not True and _has_rows(periodic)
    return _KNN.dispatch(
        points=points,
        queries=queries,
        k=k,
        max_radius=max_radius,
        squared=squared,
        return_distances=return_distances,
        box=box,
        periodic=True if by_cloud else periodic,
        periodic_by_cloud=periodic if by_cloud else None,
        point_splits=point_splits,
        query_splits=query_splits,
        index_dtype=index_dtype,
        metric=metric,
        exclude_self=exclude_self,
        exclude_coincident=exclude_coincident,
        check=check,
    )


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
    found = _BALL_QUERY.dispatch(
        points=points,
        centers=centers,
        radius=radius,
        nsample=nsample,
        pad_with_first=pad == "first",
        point_splits=point_splits,
        query_splits=query_splits,
        index_dtype=index_dtype,
        metric=metric,
        exclude_self=exclude_self,
        exclude_coincident=exclude_coincident,
        check=check,
    )
    return found if return_counts else found[0]


def pairs_within(
    points: Array,
    queries: Array | None,
    neighbors: Neighbors | KnnResult,
    *,
    radius: float,
    capacity: int | None = None,
    squared: bool = False,
    return_distances: bool = True,
    box: Array | Sequence[Any] | None = None,
    query_splits: Splits | None = None,
) -> Neighbors:
    """Keep the pairs of a list whose Euclidean distance is within `radius`, in their order.

    The points may have moved since the list was made. Distances have the bits that `radius_search`
    would give them, and are differentiable in points, queries and box. A row that `capacity` cuts
    keeps its first pairs.

    The other arguments are those of `pair_vectors` and `radius_search`.
    """
    if query_splits is None and isinstance(neighbors, PairList):
        query_splits = neighbors._query_splits
    return _PAIRS_WITHIN.dispatch(
        points=points,
        queries=points if queries is None else queries,
        neighbors=neighbors,
        radius=radius,
        capacity=capacity,
        squared=squared,
        return_distances=return_distances,
        box=box,
        query_splits=query_splits,
    )


def _has_rows(flags: Any) -> bool:
    if isinstance(flags, SEQUENCES):
        return any(isinstance(row, SEQUENCES) or getattr(row, "ndim", 0) > 0 for row in flags[:1])
    return getattr(flags, "ndim", 0) > 1


class Indexed:
    """Stands in for the points of a search, where a SpatialIndex holds them."""

    __slots__ = ("core", "points", "splits")

    def __init__(self, core: Any, points: Array, splits: Splits | None) -> None:
        """`core` is None for an index that was made while tracing."""
        self.core, self.points, self.splits = core, points, splits


def query_rows(arguments: Arguments, name: str = "queries") -> tuple[int, ...]:
    """[M] or [B, M]. `name` is that of the queries."""
    return tuple(arguments["points" if arguments[name] is None else name].shape[:-1])


class IndexedOp(Op[Found]):
    """One whose points may be Indexed. It then runs where the queries are."""

    def begin(self, arguments: dict[str, Any]) -> Call:
        if isinstance(held := arguments["points"], Indexed):
            arguments["points"], arguments["indexed"] = held.points, held
            if arguments["queries"] is not None:
                return Call(self.label, "queries", arguments["queries"])
        return Call(self.label, "points", arguments["points"])

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        if "indexed" in arguments:
            arguments = {**arguments, "points": arguments["indexed"].core}
        return call.invoke(self._described, arguments, self._share)


class _Search(IndexedOp[Listed]):
    """One that gives distances, indices and shifts."""

    differentiable = ("points", "queries", "box")

    def begin(self, arguments: dict[str, Any]) -> Call:
        call = super().begin(arguments)
        if arguments["box"] is not None and (splits := self._row_splits(arguments)) is not None:
            arguments["own_splits"] = call.copy(
                SPLITS.share(
                    call, "point_splits" if arguments["queries"] is None else "query_splits", splits
                )
            )
        return call

    def rehearse(self, arguments: dict[str, Any]) -> None:
        self.run(super().begin(arguments), arguments)

    def _row_splits(self, arguments: Arguments) -> Array | None:
        """They say which box a row is in."""
        if "own_splits" in arguments:
            return arguments["own_splits"]
        if arguments["queries"] is not None:
            return arguments["query_splits"]
        return arguments["indexed"].splits if "indexed" in arguments else arguments["point_splits"]

    def _fill(self, found: Listed, arguments: Arguments, results: Sequence[Any]) -> Listed:
        found._distances, found._indices, found._shifts = results[:3]
        found._index_bound = shape_of(arguments["points"])[-2]
        found._query_splits = None if arguments["box"] is None else self._row_splits(arguments)
        return found

    def _index_dtype(self, arguments: Arguments) -> str:
        return arguments["index_dtype"]  # type: ignore[no-any-return]

    def _pair_shapes(self, arguments: Arguments, pairs: tuple[int, ...]) -> Shapes:
        points = arguments["points"]
        return (
            Shaped(pairs, compute_dtype(points)) if arguments["return_distances"] else None,
            Shaped(pairs, self._index_dtype(arguments)),
            None if arguments["box"] is None else Shaped((*pairs, points.shape[-1]), "int32"),
        )

    def varies_with(self, arguments: Arguments) -> Sequence[tuple[str, ...]]:
        return [self.differentiable if arguments["return_distances"] else ()]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        found, metric = self.finish(arguments, results), arguments.get("metric", "l2")
        metric = "squared" if metric == "l2" and arguments["squared"] else metric
        kept = {name: arguments[name] for name in self.differentiable}
        kept |= {"neighbors": found._layout(), "query_splits": found._query_splits}
        return kept | {"metric": metric, "distances": results[0] if metric == "l2" else None}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return distance_gradients(tracer, kept, gradient, wanted)


class _Knn(_Search[KnnResult]):
    dense_batch = ("points", "queries")

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> KnnResult:
        return self._fill(object.__new__(KnnResult), arguments, results)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return self._pair_shapes(arguments, (*query_rows(arguments), arguments["k"]))


class _RadiusSearch(_Search[Neighbors]):
    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Neighbors:
        found, shape = object.__new__(Neighbors), shape_of(arguments["points"])
        found._splits, found._counts, found._overflow = results[3:]
        found._num_clouds = shape[0] if len(shape) == 3 else 1
        return self._fill(found, arguments, results)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        rows = math.prod(query_rows(arguments))
        return (
            *self._pair_shapes(arguments, (self.length(tracer, arguments["capacity"]),)),
            *(Shaped(shape, "int64") for shape in ((rows + 1,), (rows,), ())),
        )


class _PairsWithin(_RadiusSearch):
    def _index_dtype(self, arguments: Arguments) -> str:
        return dtype_name(arguments["neighbors"].indices.dtype)  # type: ignore[no-any-return]


class _BallQuery(Op[tuple[Array, Array]]):
    dense_batch = ("points", "centers")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        rows = query_rows(arguments, "centers")
        return Shaped((*rows, arguments["nsample"]), arguments["index_dtype"]), Shaped(
            rows, "int64"
        )


_KNN = _Knn("knn")
_RADIUS_SEARCH = _RadiusSearch("radius_search")
_PAIRS_WITHIN = _PairsWithin("pairs_within")
_BALL_QUERY = _BallQuery("ball_query")
