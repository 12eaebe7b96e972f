"""What the results of both searches share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from nearfield._runtime.call import Array
from nearfield._runtime.kinds import Layout

#: Each kind of list declares these itself, since PyTorch 2.6 cannot trace an inherited slot.
PAIR_SLOTS = ("_distances", "_index_bound", "_indices", "_query_splits", "_shifts")


class PairList:
    __slots__ = ()

    # All that a list holds. Frameworks take it apart in this order, and exported programs store it.
    _ARRAYS: ClassVar[tuple[str, ...]]
    _SIZES: ClassVar[tuple[str, ...]]

    _indices: Array
    _splits: Array | None
    _num_clouds: int | None
    _distances: Array | None
    _shifts: Array | None
    _index_bound: int
    _query_splits: Array | None  # of a periodic search in a ragged batch: which box a row is in

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> Self:
        """Unchecked, and with None for what is left out."""
        self = object.__new__(cls)
        for name in cls._ARRAYS + cls._SIZES:
            setattr(self, name, fields.get(name))
        return self

    def _layout(self) -> Layout:
        return Layout(
            self._indices, self._splits, self._shifts, self._index_bound, self._num_clouds
        )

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
