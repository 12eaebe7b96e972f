"""Searches and sampling."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from nearfield._call import Array
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList
from nearfield._primitives import kinds
from nearfield._primitives.base import (
    Arguments,
    Engine,
    Primitive,
    Shaped,
    Shapes,
    Unknown,
    compute_dtype,
)
from nearfield._primitives.kinds import ARRAY, FLAG, INTEGER, NUMBER_OR_ARRAY, WORD, Optional
from nearfield._primitives.pairs import DISTANCES
from nearfield._sampling import farthest_point_sample
from nearfield._search import ball_query, knn, radius_search

_SHARED = {
    "point_splits": Optional(kinds.SPLITS),
    "query_splits": Optional(kinds.SPLITS),
    "index_dtype": kinds.DTYPE,
    "metric": WORD,
    "exclude_self": FLAG,
    "exclude_coincident": FLAG,
    "check": FLAG,
}
_DISTANCES = {
    "squared": FLAG,
    "return_distances": FLAG,
    "box": Optional(kinds.BOX),
    "periodic": kinds.FLAGS,
}


def query_rows(arguments: Arguments, name: str) -> tuple[int, ...]:
    """[M] or [B, M]. `name` is that of the queries."""
    return tuple(arguments["points" if arguments[name] is None else name].shape[:-1])


class _Search(Primitive):
    """One that gives distances. Its results are the first arrays of its kind of list."""

    differentiable = ("points", "queries", "box")
    _kind: type[PairList]

    def _arrays(self, found: PairList) -> tuple[Array, ...]:
        return tuple(getattr(found, name) for name in found._ARRAYS[: len(self.returns)])

    def _pair_shapes(self, arguments: Arguments, pairs: tuple[int, ...]) -> Shapes:
        points = arguments["points"]
        return (
            Shaped(pairs, compute_dtype(points)) if arguments["return_distances"] else None,
            Shaped(pairs, arguments["index_dtype"]),
            None if arguments["box"] is None else Shaped((*pairs, points.shape[-1]), "int32"),
        )

    def _found(self, arguments: Arguments, result: Sequence[Array]) -> PairList:
        points = arguments["points"]
        fields = dict(zip(self._kind._ARRAYS[: len(result)], result, strict=True))
        fields["_index_bound"] = points.shape[-2]
        fields["_num_clouds"] = points.shape[0] if points.ndim == 3 else 1
        if arguments["box"] is not None:
            own = arguments["queries"] is None
            fields["_query_splits"] = arguments["point_splits" if own else "query_splits"]
        return self._kind._of(fields)

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        return self._found(self.restore(flat), result)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        layout = self._found(arguments, result)._layout()
        return DISTANCES.keep({**arguments, "neighbors": layout}, result[0])

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return DISTANCES.backward(engine, kept, gradient, wanted)


class _Knn(_Search):
    takes_dense_batches = True
    _kind = KnnResult

    def run(self, arguments: Arguments) -> Any:
        return self._arrays(knn(**arguments))

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return self._pair_shapes(arguments, (*query_rows(arguments, "queries"), arguments["k"]))


class _RadiusSearch(_Search):
    _kind = Neighbors

    def run(self, arguments: Arguments) -> Any:
        return self._arrays(radius_search(**arguments))

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        rows, capacity = math.prod(query_rows(arguments, "queries")), arguments["capacity"]
        return (
            *self._pair_shapes(arguments, (unknown() if capacity is None else capacity,)),
            *(Shaped(shape, "int64") for shape in ((rows + 1,), (rows,), ())),
        )


class _BallQuery(Primitive):
    takes_dense_batches = True

    def run(self, arguments: Arguments) -> Any:
        options = dict(arguments)
        options["pad"] = "first" if options.pop("pad_with_first") else -1
        return ball_query(**options, return_counts=True)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        rows = query_rows(arguments, "centers")
        indices = Shaped((*rows, arguments["nsample"]), arguments["index_dtype"])
        return indices, Shaped(rows, "int64")


class _Sample(Primitive):
    takes_dense_batches = True

    def run(self, arguments: Arguments) -> Any:
        return farthest_point_sample(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        m, splits = arguments["m"], arguments["point_splits"]
        clouds = arguments["points"].shape[:-2] if splits is None else (splits.shape[0] - 1,)
        width = max(m, default=0) if isinstance(m, list | tuple) else m
        return (Shaped((*clouds, width), arguments["index_dtype"]),)


PRIMITIVES = (
    _Knn(
        "knn",
        {
            "points": ARRAY,
            "queries": Optional(ARRAY),
            "k": INTEGER,
            "max_radius": Optional(NUMBER_OR_ARRAY),
            **_DISTANCES,
            **_SHARED,
        },
        "distances?",
        "indices",
        "shifts?",
    ),
    _RadiusSearch(
        "radius_search",
        {
            "points": ARRAY,
            "queries": Optional(ARRAY),
            "radius": NUMBER_OR_ARRAY,
            "max_neighbors": Optional(INTEGER),
            "sort": Optional(WORD),
            "capacity": Optional(INTEGER),
            "half": FLAG,
            "strict": FLAG,
            **_DISTANCES,
            **_SHARED,
        },
        "distances?",
        "indices",
        "shifts?",
        "splits",
        "counts",
        "overflow",
    ),
    _BallQuery(
        "ball_query",
        {
            "points": ARRAY,
            "centers": Optional(ARRAY),
            "radius": NUMBER_OR_ARRAY,
            "nsample": INTEGER,
            "pad_with_first": FLAG,
            **_SHARED,
        },
        "indices",
        "counts",
    ),
    _Sample(
        "farthest_point_sample",
        {
            "points": ARRAY,
            "m": kinds.INTEGER_OR_LIST,
            "start": kinds.INTEGERS_OR_ARRAY,
            "point_splits": Optional(kinds.SPLITS),
            "index_dtype": kinds.DTYPE,
            "check": FLAG,
            "distinct": FLAG,
        },
        "indices",
    ),
)
