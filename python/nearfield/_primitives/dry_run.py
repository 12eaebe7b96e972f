"""Runs the library's own checks while tracing, when arrays have shapes but no elements.

An op checks its arguments before it allocates anything. So it is called on arrays that repeat one
zero, with an allocator that ends the call. Bad input then raises what it would without a compiler.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from nearfield import _core
from nearfield._call import dtype_name
from nearfield._frameworks import register
from nearfield._frameworks.base import Framework, Place
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList
from nearfield._primitives.base import Primitive


class Placeholder:
    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), dtype_name(dtype)

    def item(self) -> float:
        """Valid as any radius or extent."""
        return 1.0

    def tolist(self) -> Any:
        return np.ones(self.shape).tolist()


class _ChecksPassed(Exception):
    pass


def _end_call(shape: list[int], dtype: str) -> NoReturn:
    raise _ChecksPassed


class _Placeholders(Framework):
    _place = Place(_core.Context("cpu", 0, _end_call), "cpu")

    def place(self, array: Placeholder) -> Place:
        return self._place

    def take(self, array: Placeholder, place: Place) -> _core.Tensor:
        return _core.repeated_zero(list(array.shape), array.dtype)


register(Placeholder, _Placeholders())


def dry_run(primitive: Primitive, flat: Sequence[Any]) -> None:
    """`flat` has a Placeholder for each array, and no symbols."""
    arguments = primitive.restore(flat)
    if "check" in arguments:
        arguments["check"] = False
    for name in primitive.read_as_numbers:
        if isinstance(arguments.get(name), Placeholder):
            arguments[name] = arguments[name].tolist()
    if "neighbors" in arguments:
        arguments["neighbors"] = _ready(arguments["neighbors"])
    with contextlib.suppress(_ChecksPassed):
        primitive.rehearse(arguments)


def _ready(found: PairList) -> PairList:
    """A list that takes no allocation to hand to the library."""
    found._index_bound = max(found._index_bound, 0)
    if not isinstance(found, KnnResult):
        return found
    *rows, k = found.indices.shape
    pairs, shifts = math.prod(rows) * k, found.shifts
    fields = {
        "_indices": Placeholder([pairs], found.indices.dtype),
        "_splits": Placeholder([math.prod(rows) + 1], "int64"),
        "_shifts": shifts and Placeholder([pairs, shifts.shape[-1]], shifts.dtype),
        "_index_bound": found._index_bound,
        "_num_clouds": math.prod(rows[:-1]),
    }
    return Neighbors._of(fields)
