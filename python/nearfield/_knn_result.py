"""The result of a search for the k nearest."""

from typing import Any

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._pairs import PairList, Pairs


class KnnResult(PairList):
    """Rows of k slots, nearest first: [M, k], or [B, M, k] for a dense batch.

    It goes wherever a `Neighbors` does.
    """

    __slots__ = ()
    _ARRAYS = ("_distances", "_indices", "_shifts", "_query_splits")
    _SIZES = ("_index_bound",)
    _splits = _num_clouds = None  # The shape of the indices says both.

    def __init__(self, call: Call, found: tuple[Any, ...]) -> None:
        """Made by `knn`."""
        *arrays, self._index_bound = found
        self._indices, self._distances, self._shifts = map(call.result, arrays)
        self._query_splits = None

    def _pairs(self, call: Call) -> Pairs:
        indices, splits, shifts, num_clouds = _core.knn_as_list(
            call.context,
            call.tensor("neighbors", self._indices),
            call.optional("neighbors", self._shifts),
        )
        return Pairs(indices, splits, self._index_bound, num_clouds, shifts)

    @property
    def indices(self) -> Array:
        """The point in each slot, or -1 where there are fewer than k."""
        return self._indices

    def __repr__(self) -> str:
        return f"KnnResult(shape={tuple(self._indices.shape)})"
