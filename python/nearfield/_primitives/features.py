"""Geometric features. The op takes their names joined by commas, and returns a list."""

from typing import Any

from nearfield._features import geometric_features
from nearfield._primitives import kinds
from nearfield._primitives.base import Arguments, Primitive, Shaped, Shapes, Unknown, compute_dtype
from nearfield._primitives.kinds import ARRAY, FLAG, INTEGER, SPLITS, WORD, Optional
from nearfield._primitives.search import query_rows


class _Features(Primitive):
    refused = ("points", "queries")
    read_as_numbers = ("viewpoint",)

    def run(self, arguments: Arguments) -> Any:
        options = {**arguments, "features": arguments["features"].split(",")}
        viewpoint = options.pop("viewpoint")
        found = geometric_features(**options, orient="up" if viewpoint is None else viewpoint)
        return list(found.values())

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        rows, dtype = query_rows(arguments, "queries"), compute_dtype(arguments["points"])
        return [
            Shaped(
                (*rows, 3) if name in ("normal", "eigenvalues") else rows,
                "int32" if name == "neighbors" else dtype,
            )
            for name in arguments["features"].split(",")
        ]


PRIMITIVES = (
    _Features(
        "geometric_features",
        {
            "points": ARRAY,
            "queries": Optional(ARRAY),
            "radius": Optional(kinds.NUMBER_OR_ARRAY),
            "k": Optional(INTEGER),
            "features": WORD,
            "convention": WORD,
            "min_neighbors": INTEGER,
            "viewpoint": Optional(kinds.NUMBERS_OR_ARRAY),
            "point_splits": Optional(SPLITS),
            "query_splits": Optional(SPLITS),
            "check": FLAG,
        },
        "values[]",
    ),
)
