"""What the results of both searches share."""

from typing import NamedTuple

from nearfield import _core
from nearfield._call import Array, Call


class Pairs(NamedTuple):
    """A result as one ragged list, in the form that the library takes."""

    indices: _core.Tensor
    splits: _core.Tensor
    index_bound: int
    num_clouds: int | None
    shifts: _core.Tensor | None


class PairList:
    __slots__ = ("_distances", "_index_bound", "_indices", "_query_splits", "_shifts")

    _indices: Array
    _distances: Array | None
    _shifts: Array | None
    _index_bound: int
    _query_splits: Array | None  # of a periodic search in a ragged batch: which box a row is in

    def _pairs(self, call: Call) -> Pairs:
        raise NotImplementedError

    def _fields(self, call: Call) -> tuple[_core.Tensor, _core.Tensor, int, int | None]:
        """For the ops that take offsets from the coordinates alone."""
        if self._shifts is not None:
            raise call.error("neighbors must come from a search without a box, got shifts")
        return self._pairs(call)[:4]

    @property
    def distances(self) -> Array | None:
        """Like `indices`, and infinite in an unused slot. None if they were not asked for."""
        return self._distances

    @property
    def shifts(self) -> Array | None:
        """int32, with a last axis of D more than `indices`. None without a box.

        The vector of a pair is `(point - query) + shift @ box`.
        """
        return self._shifts
