"""What the results of both searches share."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._tracing import tracer_of


class Pairs(NamedTuple):
    """A result as one ragged list, in the form that the library takes."""

    indices: _core.Tensor
    splits: _core.Tensor
    index_bound: int
    num_clouds: int | None
    shifts: _core.Tensor | None


class PairList:
    __slots__ = ("_distances", "_index_bound", "_indices", "_query_splits", "_shifts")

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

    def _layout(self) -> Self:
        """A copy without the distances, whose graph would otherwise hold on to itself."""
        names = ("_indices", "_splits", "_shifts", "_query_splits", "_index_bound", "_num_clouds")
        return self._of({name: getattr(self, name) for name in names})

    def _pairs(self, call: Call) -> Pairs:
        raise NotImplementedError

    def _query_indices(self) -> Array:
        if tracer := tracer_of(self._indices, self._splits):
            return tracer.call("query_indices", {"neighbors": self})
        call = Call("query_indices", "indices", self._indices)
        indices, splits, *_ = self._pairs(call)
        return call.result(_core.query_indices(call.context, indices, splits))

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
