"""How each kind of argument becomes arrays, numbers and strings, and comes back from them.

An argument with several forms has a slot for each, of which one is filled.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield._call import Array, dtype_name
from nearfield._conv_call import SharedList
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList
from nearfield._primitives.tracer import Tracer


class Kind:
    def __init__(self, **slots: str) -> None:
        """The types of the slots. `own` has the argument's name, and the others extend it."""
        self.slots = tuple(("" if key == "own" else f"_{key}", slots[key]) for key in slots)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        """`label` is "op: argument", and `first` the call's first array."""
        raise NotImplementedError

    def restore(self, values: Sequence[Any]) -> Any:
        for value in values:
            if value is not None:
                return value
        return None


class Optional(Kind):
    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self.slots = tuple((suffix, name.removesuffix("?") + "?") for suffix, name in kind.slots)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if value is None:
            return [None] * len(self.slots)
        return self._kind.flatten(tracer, label, value, first)


class _Array(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [tracer.array(label, value)]


class _Weights(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [tracer.array(label, value, rounded=True)]


class _Integer(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [tracer.integer(label, value)]


class _Integers(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [[tracer.integer(label, item) for item in value]]


class _Flag(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [bool(value)]


class _Flags(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        flags = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
        flags = flags if isinstance(flags, (list, tuple)) else [flags]
        if len(flags) == 0 or not all(isinstance(flag, (int, np.bool_)) for flag in flags):
            raise TypeError(f"{label} must be a bool or one per axis, known while tracing")
        return [[bool(flag) for flag in flags]]


class _Word(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if not isinstance(value, str):
            raise ValueError(f"{label} must be a string, got {type(value).__name__}")
        return [value]


class _DType(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [dtype_name(value)]


class _Scalar(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        number = value.item() if isinstance(value, np.generic) else value
        if not (tracer.is_number(number) or isinstance(number, complex)):
            raise TypeError(f"{label} must be a number, got {type(value).__name__}")
        return [number]


class _Splits(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if not isinstance(value, (list, tuple)):
            return [tracer.array(label, value)]
        return [tracer.constant([tracer.integer(label, split) for split in value], "int64", first)]


class _Box(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if isinstance(value, (list, tuple, np.ndarray)):
            return [tracer.constant(value, "float64")]
        return [tracer.array(label, value)]


class _NumberOrArray(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if tracer.is_number(value):
            return [float(value), None]
        return [None, tracer.array(label, value, rounded=True)]


class _NumbersOrArray(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if tracer.is_number(value):
            return [[float(value)], None]
        if isinstance(value, (list, tuple)):
            return [[tracer.number(label, item) for item in value], None]
        return [None, tracer.array(label, value, rounded=True)]


class _OneOrMore(Kind):
    """One integer or a list of them. With a third slot, also an array."""

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        flat: list[Any] = [None] * len(self.slots)
        if len(flat) == 3 and (tracer.owns(value) or isinstance(value, np.ndarray)):
            flat[2] = tracer.array(label, value)
        elif isinstance(value, (list, tuple)):
            flat[1] = [tracer.integer(label, item) for item in value]
        elif isinstance(value, np.ndarray):
            return self.flatten(tracer, label, value.tolist(), first)
        else:
            flat[0] = tracer.integer(label, value)
        return flat


class _List(Kind):
    """The result of either search, which has splits unless it is that of `knn`."""

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        found = value.neighbors if isinstance(value, SharedList) else value
        if not isinstance(found, PairList):
            raise TypeError(f"{label} must come from a search, got {type(found).__name__}")
        *arrays, bound, clouds = self.parts(found)
        return [*[None if x is None else tracer.array(label, x) for x in arrays], bound, clouds]

    def parts(self, found: PairList) -> tuple[Any, ...]:
        return found._indices, found._splits, found._shifts, found._index_bound, found._num_clouds

    def restore(self, values: Sequence[Any]) -> Any:
        indices, splits, shifts, bound, clouds = values
        fields = {"_indices": indices, "_shifts": shifts, "_index_bound": bound}
        if splits is None:
            return KnnResult._of(fields)
        return Neighbors._of({**fields, "_splits": splits, "_num_clouds": clouds})


ARRAY = _Array(own="Tensor")
WRITTEN_ARRAY = _Array(own="Tensor(a!)")
WEIGHTS = _Weights(own="Tensor")
INTEGER = _Integer(own="SymInt")
INTEGERS = _Integers(own="SymInt[]")
FLAG = _Flag(own="bool")
FLAGS = _Flags(own="bool[]")
WORD = _Word(own="str")
DTYPE = _DType(own="str")
SCALAR = _Scalar(own="Scalar")
SPLITS = _Splits(own="Tensor")
BOX = _Box(own="Tensor")
NUMBER_OR_ARRAY = _NumberOrArray(own="float?", tensor="Tensor?")
NUMBERS_OR_ARRAY = _NumbersOrArray(own="float[]?", tensor="Tensor?")
INTEGER_OR_LIST = _OneOrMore(own="SymInt?", list="SymInt[]?")
INTEGERS_OR_ARRAY = _OneOrMore(own="SymInt?", list="SymInt[]?", tensor="Tensor?")
LIST = _List(indices="Tensor", splits="Tensor?", shifts="Tensor?", bound="SymInt", clouds="SymInt?")
