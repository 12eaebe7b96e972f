"""The result of a search, and the input of a convolution."""

import math
from collections.abc import Sequence
from typing import Any

from nearfield._pairs import PAIR_SLOTS, PairList
from nearfield._runtime.call import Array
from nearfield._runtime.kinds import Layout, count_rows
from nearfield._runtime.op import OPS, Arguments, Op, Shaped, Shapes, shaped_like
from nearfield._runtime.tracing import Tracer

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

    __slots__ = (*PAIR_SLOTS, "_counts", "_num_clouds", "_overflow", "_splits")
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
        self._counts, self._overflow, *bound = _MAKE.dispatch(
            indices=indices, splits=splits, check=check
        )
        self._index_bound = bound[0] if bound else _UNKNOWN_BOUND if check else 0
        self._indices, self._splits, self._distances = indices, splits, None
        self._shifts, self._query_splits, self._num_clouds = shifts, None, None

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
        return QUERY_INDICES.dispatch(neighbors=self)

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
        found, order = _TRANSPOSE.dispatch(neighbors=self._layout(), num_points=num_points)
        if self._distances is not None:
            found._distances = OPS["index_get"].dispatch(
                x=self._distances, index=order, check=False
            )
        return (found, order) if return_order else found

    def __repr__(self) -> str:
        return f"Neighbors(rows={self._counts.shape[-1]}, pairs={self._indices.shape[-1]})"


def _each_pair(found: Layout) -> Shaped:
    return shaped_like(found.indices, [math.prod(found.indices.shape)])


def _count_clouds(found: Layout) -> int | None:
    if found.splits is None:
        return found.indices.shape[0] if len(found.indices.shape) == 3 else 1
    return found.clouds


class _Make(Op[tuple[Any, ...]]):
    """A plain call also gives the bound of the indices."""

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return Shaped((arguments["splits"].shape[0] - 1,), "int64"), Shaped((), "int64")


class _QueryIndices(Op[Array]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [_each_pair(arguments["neighbors"])]


class _Transpose(Op[tuple[Neighbors, Array]]):
    """It gives the new list, without distances, and the old slot of each new one."""

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        found, rows = arguments["neighbors"], arguments["num_points"]
        if rows is None and found.bound < 0:
            raise ValueError(
                "transpose: num_points must be given for a list that was made while tracing, "
                "since its largest index is not known yet"
            )
        clouds = _count_clouds(found)
        rows = (found.bound if rows is None else rows) * (1 if clouds is None else clouds)
        sums = (Shaped(shape, "int64") for shape in ((rows + 1,), (rows,), ()))
        return _each_pair(found), *sums, _each_pair(found)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> tuple[Neighbors, Array]:
        old = arguments["neighbors"]
        clouds, rows = _count_clouds(old), count_rows(old)
        found = object.__new__(Neighbors)
        found._indices, found._splits, found._counts, found._overflow, order = results
        found._distances = found._shifts = found._query_splits = None
        found._index_bound, found._num_clouds = (
            rows if clouds is None else rows // max(clouds, 1),
            clouds,
        )
        return found, order


_MAKE = _Make("make_neighbors")
QUERY_INDICES = _QueryIndices("query_indices")
_TRANSPOSE = _Transpose("transpose")


def transpose_for(found: Layout, shape: Sequence[int]) -> tuple[Neighbors, Array]:
    """With a row for each of the inputs of this shape, [N, C] or [B, N, C], and the order.

    A user's own list does not know whether it indexes a dense batch.
    """
    if found.splits is not None and found.clouds is None:
        found = Layout(*found[:4], shape[0] if len(shape) == 3 else 1)
    return _TRANSPOSE.dispatch(neighbors=found, num_points=shape[-2])
