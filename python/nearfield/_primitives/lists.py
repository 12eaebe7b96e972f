"""Making, numbering and transposing neighbour lists."""

import math
from collections.abc import Sequence
from typing import Any

from nearfield._neighbors import Neighbors, transpose_pairs
from nearfield._pairs import PairList
from nearfield._primitives.base import Arguments, Primitive, Shaped, Shapes, Unknown, shaped_like
from nearfield._primitives.kinds import ARRAY, FLAG, INTEGER, LIST, Optional


def count_rows(found: PairList) -> int:
    """Of all clouds together."""
    if found._splits is None:
        return math.prod(found._indices.shape[:-1])
    return found._splits.shape[0] - 1  # type: ignore[no-any-return]


def _pairs(found: PairList) -> Shaped:
    return shaped_like(found._indices, [math.prod(found._indices.shape)])


def _count_clouds(found: PairList) -> int | None:
    if found._splits is None:
        return found._indices.shape[0] if found._indices.ndim == 3 else 1
    return found._num_clouds


class _MakeNeighbors(Primitive):
    def run(self, arguments: Arguments) -> Any:
        found = Neighbors(**arguments)
        return found.counts, found.overflow

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return Shaped((arguments["splits"].shape[0] - 1,), "int64"), Shaped((), "int64")


class _QueryIndices(Primitive):
    def run(self, arguments: Arguments) -> Any:
        return arguments["neighbors"]._query_indices()

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return (_pairs(arguments["neighbors"]),)


class _Transpose(Primitive):
    def run(self, arguments: Arguments) -> Any:
        found, order = transpose_pairs(**arguments)
        return found.indices, found.splits, found.counts, found.overflow, order

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        found, rows = arguments["neighbors"], arguments["num_points"]
        if rows is None and found._index_bound < 0:
            raise ValueError(
                "transpose: num_points must be given for a list that was made while tracing, "
                "since its largest index is not known yet"
            )
        clouds = _count_clouds(found)
        rows = (found._index_bound if rows is None else rows) * (1 if clouds is None else clouds)
        sums = (Shaped(shape, "int64") for shape in ((rows + 1,), (rows,), ()))
        return _pairs(found), *sums, _pairs(found)

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        old = self.restore(flat)["neighbors"]
        clouds, rows = _count_clouds(old), count_rows(old)
        indices, splits, counts, overflow, order = result
        fields = {"_indices": indices, "_splits": splits, "_counts": counts, "_overflow": overflow}
        bound = rows if clouds is None else rows // max(clouds, 1)
        return Neighbors._of({**fields, "_index_bound": bound, "_num_clouds": clouds}), order


QUERY_INDICES = _QueryIndices("query_indices", {"neighbors": LIST}, "rows")

PRIMITIVES = (
    _MakeNeighbors(
        "make_neighbors", {"indices": ARRAY, "splits": ARRAY, "check": FLAG}, "counts", "overflow"
    ),
    QUERY_INDICES,
    _Transpose(
        "transpose",
        {"neighbors": LIST, "num_points": Optional(INTEGER)},
        "indices",
        "splits",
        "counts",
        "overflow",
        "order",
    ),
)
