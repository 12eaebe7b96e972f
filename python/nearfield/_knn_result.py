"""The result of a search for the k nearest."""

from nearfield._pairs import PAIR_SLOTS, PairList
from nearfield._runtime.call import Array


class KnnResult(PairList):
    """Rows of k slots, nearest first: [M, k], or [B, M, k] for a dense batch.

    It goes wherever a `Neighbors` does.
    """

    __slots__ = PAIR_SLOTS
    _ARRAYS = ("_distances", "_indices", "_shifts", "_query_splits")
    _SIZES = ("_index_bound",)
    _splits = _num_clouds = None  # The shape of the indices says both.

    @property
    def indices(self) -> Array:
        """The point in each slot, or -1 where there are fewer than k."""
        return self._indices

    def __repr__(self) -> str:
        return f"KnnResult(shape={tuple(self._indices.shape)})"
