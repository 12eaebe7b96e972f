"""The result of a search, and the input of a convolution."""

from collections.abc import Sequence
from typing import Any, Self

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._pairs import PairList, Pairs
from nearfield._tracing import tracer_of

# The bound of a list that was made while tracing, when its largest index could not be read.
_UNKNOWN_BOUND = -1


class Neighbors(PairList):
    """A ragged list of P pairs in M rows, one row per query.

    The rows of a dense batch follow each other, cloud by cloud.

    `Neighbors(indices, splits)` wraps your own list without a copy. `splits` has to rise from 0 to
    P, or to where only -1 follows. That is checked here, once, for one wait on a GPU. With
    `check=False` it is not, and ops skip whatever is out of range. `shifts` is [P, D] int32, for
    `pair_vectors` in a periodic box.
    """

    __slots__ = ("_counts", "_num_clouds", "_overflow", "_splits")
    _ARRAYS = (
        "_distances",
        "_indices",
        "_shifts",
        "_splits",
        "_counts",
        "_overflow",
        "_query_splits",
    )
    _SIZES = ("_index_bound", "_num_clouds")

    def __init__(
        self, indices: Array, splits: Array, *, shifts: Array | None = None, check: bool = True
    ) -> None:
        if tracer := tracer_of(indices, splits):
            arguments = {"indices": indices, "splits": splits, "check": check}
            self._counts, self._overflow = tracer.call("make_neighbors", arguments)
            self._index_bound = _UNKNOWN_BOUND if check else 0
        else:
            call = Call("Neighbors", "indices", indices)
            counts, overflow, self._index_bound = _core.make_neighbors(
                call.context,
                call.tensor("indices", indices),
                call.tensor("splits", splits),
                bool(check),
            )
            self._counts, self._overflow = call.result(counts), call.result(overflow)
        self._indices, self._splits, self._distances = indices, splits, None
        self._shifts, self._query_splits, self._num_clouds = shifts, None, None

    @classmethod
    def _from_search(cls, call: Call, found: tuple[Any, ...]) -> Self:
        self = cls.__new__(cls)
        *arrays, self._index_bound, self._num_clouds = found
        self._indices, self._splits, self._distances, self._shifts, self._counts, self._overflow = (
            map(call.result, arrays)
        )
        self._query_splits = None
        return self

    def _pairs(self, call: Call) -> Pairs:
        indices = call.tensor("neighbors", self._indices)
        splits, bound = call.tensor("neighbors", self._splits), self._index_bound
        if bound == _UNKNOWN_BOUND:
            bound = _core.make_neighbors(call.context, indices, splits, True)[2]
        shifts = call.optional("neighbors", self._shifts)
        return Pairs(indices, splits, bound, self._num_clouds, shifts)

    @property
    def indices(self) -> Array:
        """[P]: the point of each pair, or -1 in an unused slot."""
        return self._indices

    @property
    def splits(self) -> Array:
        """[M + 1]: row i is `indices[splits[i]:splits[i + 1]]`."""
        return self._splits

    @property
    def counts(self) -> Array:
        """[M] int64: each row's length before `max_neighbors` or `capacity` cut it."""
        return self._counts

    @property
    def overflow(self) -> Array:
        """0-d int64, on the device: how many pairs did not fit the `capacity`."""
        return self._overflow

    def query_indices(self) -> Array:
        """[P]: the row of each pair, or -1 past the last row's end."""
        return self._query_indices()

    def transpose(self, num_points: int | None = None, *, return_order: bool = False) -> Any:
        """The same pairs grouped by point: an entry j in row i becomes an entry i in row j.

        A row keeps its pairs in their old order, repeats included, and unused slots go to the end.
        Distances travel with their pairs. It takes no wait.

        Args:
            num_points: The points of one cloud, which become the rows. By default those of the
                search, or for your own list its largest index plus one.
            return_order: Also return `order`, [P]: `values[order]` moves values of the old pairs
                to the new ones.
        """
        from nearfield._grouping import gather
        from nearfield._indexing import index_get

        found, order = transpose_pairs(self, num_points)
        if self._distances is not None:
            # `index_get` takes one launch less, but JAX cannot trace it.
            pick = index_get if tracer_of(self._distances, order) is None else gather
            found._distances = pick(self._distances, order, check=False)
        return (found, order) if return_order else found

    def __repr__(self) -> str:
        return f"Neighbors(rows={self._counts.shape[-1]}, pairs={self._indices.shape[-1]})"


def transpose_pairs(neighbors: Any, num_points: int | None) -> tuple[Neighbors, Array]:
    """The new list, without what belongs to the pairs, and the old slot of each new one."""
    if tracer := tracer_of(neighbors._indices, neighbors._splits):
        arguments = {"neighbors": neighbors, "num_points": num_points}
        return tracer.call("transpose", arguments)  # type: ignore[no-any-return]
    call = Call("transpose", "indices", neighbors.indices)
    fields = neighbors._fields(call)
    size = call.limit("num_points", num_points)
    indices, splits, counts, overflow, bound, order = _core.transpose(call.context, fields, size)
    found = Neighbors.__new__(Neighbors)
    found._distances = found._shifts = found._query_splits = None
    found._indices, found._splits = call.result(indices), call.result(splits)
    found._counts, found._overflow = call.result(counts), call.result(overflow)
    found._index_bound, found._num_clouds = bound, fields[3]
    return found, call.result(order)


def transpose_for(neighbors: PairList, shape: Sequence[int]) -> tuple[Neighbors, Array]:
    """As `transpose_pairs`, with a row for each of the inputs of this shape: [N, C] or [B, N, C].

    A user's own list does not know whether it indexes a dense batch.
    """
    found = neighbors._layout()
    if isinstance(found, Neighbors) and found._num_clouds is None:
        found._num_clouds = shape[0] if len(shape) == 3 else 1
    return transpose_pairs(found, shape[-2])
