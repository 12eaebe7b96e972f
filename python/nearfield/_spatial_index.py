"""An index that is built once and searched many times."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._ops.features import geometric_features
from nearfield._ops.search import Indexed, knn, radius_search
from nearfield._runtime import _core, plugins
from nearfield._runtime.arrays import needs_gradient
from nearfield._runtime.call import Array, Call, Splits
from nearfield._runtime.kinds import SPLITS
from nearfield._runtime.tracing import tracer_of

Found = TypeVar("Found")


class SpatialIndex:
    """Points made ready for many searches: [N, D] with or without splits, or [B, N, D].

    It owns a copy of them, never changes, and may be searched from many threads and streams at
    once. The constructor waits until it is built, and dropping it waits for the searches on other
    streams. Results have the kind of the queries, or without queries of the points.
    If the points require a gradient, distances pass it on to them. A compiled function cannot hold
    its tree, and searches its points anew on every call.
    """

    __slots__ = ("_indexed",)

    def __init__(self, points: Array, *, point_splits: Splits | None = None) -> None:
        if tracer := tracer_of(points, point_splits):
            splits = tracer.copied(point_splits) if tracer.owns(point_splits) else point_splits
            own = tracer.copied(tracer.array("SpatialIndex: points", points))
            self._indexed = Indexed(None, own, splits)
            return
        call = Call("SpatialIndex", "points", points)
        splits = None if point_splits is None else SPLITS.share(call, "point_splits", point_splits)
        core = _core.SpatialIndex(call.context, call.tensor("points", points), splits)
        own, splits = call.results([core.points(), core.point_splits()])
        if needs_gradient(points):
            call.require_carrier("points", points, forward_mode=False)
            own = plugins.torch.attach_copy(points, own)
        self._indexed = Indexed(core, own, splits)

    def _search(
        self, search: Callable[..., Found], queries: Array, options: dict[str, Any]
    ) -> Found:
        held = self._indexed
        if tracer_of(held.points, queries, *options.values()) is None and held.core is not None:
            return search(held, queries, **options)
        return search(held.points, queries, point_splits=held.splits, **options)

    def knn(self, queries: Array | None = None, *, k: int, **options: Any) -> KnnResult:
        """`nf.knn` on these points, with any of its options but `point_splits`."""
        options["k"] = k
        return self._search(knn, queries, options)

    def radius_search(
        self, queries: Array | None = None, *, radius: float | Array, **options: Any
    ) -> Neighbors:
        """`nf.radius_search` on these points, with any of its options but `point_splits`."""
        options["radius"] = radius
        return self._search(radius_search, queries, options)

    def geometric_features(self, queries: Array | None = None, **options: Any) -> dict[str, Array]:
        """`nf.geometric_features` on these points, with any of its options but `point_splits`."""
        return self._search(geometric_features, queries, options)

    @property
    def nbytes(self) -> int:
        """All the memory that it holds on its device."""
        held = self._indexed
        return int(held.points.nbytes if held.core is None else held.core.nbytes())

    # Going through a pickle's state would cut the points off from their gradient.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        held = self._indexed
        if not getattr(held.points, "requires_grad", False):
            return self
        twin = object.__new__(type(self))
        twin._indexed = Indexed(held.core, plugins.torch.deep_copy(held.points, memo), held.splits)
        return twin

    # Only the points are stored, so that a pickle does not depend on how the tree is laid out.
    def __getstate__(self) -> dict[str, Any]:
        points = self._indexed.points
        if getattr(points, "requires_grad", False):
            points = points.detach()
        return {"points": points, "point_splits": self._indexed.splits}

    def __setstate__(self, state: dict[str, Any]) -> None:
        SpatialIndex.__init__(self, **state)

    def __repr__(self) -> str:
        return f"SpatialIndex(shape={tuple(self._indexed.points.shape)})"
