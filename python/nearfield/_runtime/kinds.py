"""The forms that an argument may take, by the names of `Kind` in src/registry/op.h.

For a compiler an argument is flattened into slots, which hold arrays, numbers and strings. One with
several forms has a slot for each, of which one is filled.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nearfield._runtime import _core
from nearfield._runtime.arrays import Placeholder, framework_of
from nearfield._runtime.call import NUMBERS, SEQUENCES, Array, Call, dtype_name, shape_of
from nearfield._runtime.tracing import Tracer


class Layout(NamedTuple):
    """What ops read of a neighbour list: CSR indices and offsets, or the dense rows of `knn`."""

    indices: Array
    splits: Array | None
    shifts: Array | None
    bound: int  # of the indices; negative if it could not be read when the list was made
    clouds: int | None


def count_rows(found: Layout) -> int:
    """Of all clouds together."""
    if found.splits is None:
        return math.prod(found.indices.shape[:-1])
    return shape_of(found.splits)[0] - 1


def without_allocation(found: Layout) -> Layout:
    """Of Placeholders: one that the library takes without allocating."""
    indices, splits, shifts, bound, clouds = found
    if splits is None:
        pairs, clouds = math.prod(indices.shape), math.prod(indices.shape[:-2])
        splits = Placeholder([count_rows(found) + 1], "int64")
        shifts = shifts and Placeholder([pairs, shifts.shape[-1]], shifts.dtype)
        indices = Placeholder([pairs], indices.dtype)
    return Layout(indices, splits, shifts, max(bound, 0), clouds)


class Kind:
    """By itself, one whose values the library takes as they are."""

    #: Whether arrays may be inside a value, where `arrays` finds them.
    is_compound = False

    def __init__(self, **slots: str) -> None:
        """The types of the slots. `own` has the argument's name, and the others extend it."""
        self.slots = tuple(("" if key == "own" else f"_{key}", slots[key]) for key in slots)

    def share(self, call: Call, name: str, value: Any) -> Any:
        """The value as the library takes it."""
        return value

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        """The value as a gradient rule takes it: with arrays of the call's own kind."""
        return value

    def arrays(self, value: Any) -> Sequence[Any]:
        raise NotImplementedError

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        """`label` is "op: argument", and `first` the call's first array."""
        return [value]

    def restore(self, values: Sequence[Any]) -> Any:
        for value in values:
            if value is not None:
                return value
        return None


class _Array(Kind):
    """Weights are `rounded`: the op itself takes them to the dtype that it computes in."""

    def __init__(self, own: str = "Tensor", *, rounded: bool = False) -> None:
        super().__init__(own=own)
        self._rounded = rounded

    share = staticmethod(Call.tensor)  # type: ignore[assignment]

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        return call.own_kind(name, value)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [tracer.array(label, value, rounded=self._rounded)]


class _Splits(Kind):
    """CSR offsets: an array, or a list of integers."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        return call.tensor(name, self._listed(call, name, value))

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        return call.own_kind(name, self._listed(call, name, value))

    def _listed(self, call: Call, name: str, value: Any) -> Array:
        if not isinstance(value, SEQUENCES):
            return value
        splits = np.array([call.integer(f"each of {name}", split) for split in value], np.int64)
        return call.copy(call.tensor(name, splits))

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if not isinstance(value, SEQUENCES):
            return [tracer.array(label, value)]
        return [tracer.constant([tracer.integer(label, split) for split in value], "int64", first)]


class _Box(Kind):
    """A periodic cell: an array, or nested lists. It may stay on the CPU."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        if isinstance(value, SEQUENCES) or (
            isinstance(value, np.ndarray) and value.dtype.kind in "iu"
        ):
            try:
                value = np.array(value, np.float64)
            except (TypeError, ValueError):
                raise call.error(
                    f"{name} must hold numbers in rows of one length, got {value}"
                ) from None
        return call.tensor(name, value)

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        return (
            value
            if tracer.owns(value)
            else tracer.constant(self.share(call, name, value).numpy().copy())
        )

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if isinstance(value, (list, tuple, np.ndarray)):
            return [tracer.constant(value, "float64")]
        return [tracer.array(label, value)]


class _Flag(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [bool(value)]


class _Flags(Kind):
    def share(self, call: Call, name: str, value: Any) -> Any:
        flags = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
        if flags.dtype.kind not in "biu" or flags.ndim > 1 or flags.size == 0:
            raise TypeError(f"{call.op}: {name} must be a bool or one per axis, got {value!r}")
        return flags.astype(bool).ravel().tolist()

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        flags = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
        flags = flags if isinstance(flags, SEQUENCES) else [flags]
        if len(flags) == 0 or not all(isinstance(flag, (int, np.bool_)) for flag in flags):
            raise TypeError(f"{label} must be a bool or one per axis, known while tracing")
        return [[bool(flag) for flag in flags]]


class _FlagRows(Kind):
    """An array of flags, or nested lists. It may stay on the CPU."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        return call.tensor("periodic", self._listed(f"{call.op}: periodic", value))

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        if tracer.owns(value):
            return value
        return tracer.constant(self.share(call, name, value).numpy().copy())

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if isinstance(value, (list, tuple, np.ndarray)):
            return [tracer.constant(value, "bool")]
        return [tracer.array(label, value)]

    def _listed(self, label: str, value: Any) -> Array:
        if not isinstance(value, (list, tuple, np.ndarray)):
            return value
        try:
            flags = np.asarray(value)
        except ValueError:
            raise ValueError(f"{label} must have rows of one length, got {value}") from None
        return flags.astype(bool) if flags.dtype.kind in "iu" else flags


class _Integer(Kind):
    share = staticmethod(Call.integer)  # type: ignore[assignment]

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [tracer.integer(label, value)]


class _Integers(Kind):
    def share(self, call: Call, name: str, value: Any) -> Any:
        return [call.integer(name, item) for item in value]

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [[tracer.integer(label, item) for item in value]]


class _OneOrMore(Kind):
    """One integer or several. An array is read, which takes a wait if it is on a GPU."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        if not isinstance(value, NUMBERS) and framework_of(value) is not None:
            value = call.tensor(name, value).numpy().tolist()
        if isinstance(value, SEQUENCES):
            return [call.integer(f"each of {name}", item) for item in value]
        return call.integer(name, value)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        flat: list[Any] = [None] * len(self.slots)
        if len(flat) == 3 and (tracer.owns(value) or isinstance(value, np.ndarray)):
            flat[2] = tracer.array(label, value)
        elif isinstance(value, SEQUENCES):
            flat[1] = [tracer.integer(label, item) for item in value]
        elif isinstance(value, np.ndarray):
            return self.flatten(tracer, label, value.tolist(), first)
        else:
            flat[0] = tracer.integer(label, value)
        return flat


class _Numbers(Kind):
    """One number or a row of them. An array is read, which takes a wait if it is on a GPU."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        if isinstance(value, NUMBERS):
            return [float(value)]
        if isinstance(value, Placeholder):
            value = value.tolist()
        elif framework_of(value) is not None:
            value = call.tensor(name, value).numpy().tolist()
        values = value if isinstance(value, SEQUENCES) else [value]
        if not all(isinstance(item, NUMBERS) for item in values):
            raise call.wrong_type(name, "a number or a row of numbers", value)
        return [float(item) for item in values]

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        is_row = self.slots[0][1] == "float[]?"
        if tracer.is_number(value):
            return [[float(value)] if is_row else float(value), None]
        if not (is_row and isinstance(value, SEQUENCES)):
            return [None, tracer.array(label, value, rounded=True)]
        for item in value:
            if not tracer.is_number(item):
                raise TypeError(f"{label} must be a number, got {type(item).__name__}")
        return [[float(item) for item in value], None]


class _NumberOrArray(_Numbers):
    """A 0-d array counts as a number, which takes a wait if it is on a GPU."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        if isinstance(value, NUMBERS):
            return float(value)
        if framework_of(value) is None:
            raise call.wrong_type(name, "a number or an array", value)
        tensor = call.tensor(name, value)
        return float(value.item()) if tensor.ndim == 0 else tensor


class _Vector(_Numbers):
    """Three numbers, or an array that is not read."""

    def share(self, call: Call, name: str, value: Any) -> Any:
        if not isinstance(value, SEQUENCES):
            return call.tensor(name, value)
        if len(value) != 3 or not all(isinstance(item, Real) for item in value):
            raise call.error(f"{name} must be three numbers, got {value!r}")
        return [float(item) for item in value]


class _Fill(Kind):
    """A number of any type, which the library takes as a 0-d tensor."""

    def share(self, call: Call, name: str, value: Any) -> _core.Tensor | None:
        if type(value) is int and value == 0:
            return None
        element = np.asarray(value)
        if element.dtype.kind not in "biufc":
            raise call.wrong_type(name, "a number", value)
        return call.tensor(name, element)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        number = value.item() if isinstance(value, np.generic) else value
        if not (tracer.is_number(number) or isinstance(number, complex)):
            raise TypeError(f"{label} must be a number, got {type(value).__name__}")
        return [number]


class _Values(_Fill):
    """What is written to an array. The op makes an array of it, since it knows the dtype."""

    share = staticmethod(Call.tensor)  # type: ignore[assignment]

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if isinstance(value, SEQUENCES):
            # Python's numbers keep their full width until the library casts them.
            plain = tracer.constant(value)
            if "complex" in dtype_name(plain.dtype):
                return [None, tracer.constant(value, "complex128")]
            return [
                None,
                tracer.constant(value, "float64") if "float" in dtype_name(plain.dtype) else plain,
            ]
        if tracer.owns(value) or isinstance(value, np.ndarray):
            # Narrowing rounds a float, but would wrap an integer around.
            return [None, tracer.array(label, value, rounded="int" not in dtype_name(value.dtype))]
        return [*super().flatten(tracer, label, value, first), None]


class _Word(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if not isinstance(value, str):
            raise ValueError(f"{label} must be a string, got {type(value).__name__}")
        return [value]


class _DType(Kind):
    def share(self, call: Call, name: str, value: Any) -> Any:
        return dtype_name(value)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        return [dtype_name(value)]


class _List(Kind):
    """A Layout, or anything with a `_layout` method."""

    is_compound = True

    def __init__(self, demand: str) -> None:
        super().__init__(
            indices="Tensor", splits="Tensor?", shifts="Tensor?", bound="SymInt", clouds="SymInt?"
        )
        self._demand = demand

    def _layout(self, value: Any, *label: str) -> Layout:
        if isinstance(value, Layout):
            return value
        if not hasattr(value, "_layout"):
            raise TypeError(f"{': '.join(label)} must {self._demand}, got {type(value).__name__}")
        return value._layout()  # type: ignore[no-any-return]

    def share(self, call: Call, name: str, value: Any) -> Any:
        return self._converted(call.tensor, name, self._layout(value, call.op, name))

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        if hasattr(value, "never_changes"):
            return value
        return Layout(*self._converted(call.own_kind, name, self._layout(value, call.op, name)))

    def _converted(self, convert: Callable[[str, Array], Any], name: str, found: Layout) -> Any:
        indices, splits, shifts, bound, clouds = found
        splits = None if splits is None else convert(name, splits)
        shifts = None if shifts is None else convert(name, shifts)
        return convert(name, indices), splits, shifts, bound, clouds

    def arrays(self, value: Any) -> Sequence[Any]:
        if isinstance(value, Layout):
            return value.indices, value.splits
        return getattr(value, "_indices", None), getattr(value, "_splits", None)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        *arrays, bound, clouds = self._layout(value, label)
        return [*[None if x is None else tracer.array(label, x) for x in arrays], bound, clouds]

    def restore(self, values: Sequence[Any]) -> Any:
        return Layout(*values)


SPLITS = _Splits(own="Tensor")
KINDS: dict[str, Kind] = {
    "array": _Array(),
    "weights": _Array(rounded=True),
    "written": _Array("Tensor(a!)"),
    "splits": SPLITS,
    "box": _Box(own="Tensor"),
    "flag": _Flag(own="bool"),
    "flags": _Flags(own="bool[]"),
    "flag_rows": _FlagRows(own="Tensor"),
    "integer": _Integer(own="SymInt"),
    "integers": _Integers(own="SymInt[]"),
    "integer_or_list": _OneOrMore(own="SymInt?", list="SymInt[]?"),
    "integers_or_array": _OneOrMore(own="SymInt?", list="SymInt[]?", tensor="Tensor?"),
    "number": _Numbers(own="float?", tensor="Tensor?"),
    "numbers": _Numbers(own="float[]?", tensor="Tensor?"),
    "number_or_array": _NumberOrArray(own="float?", tensor="Tensor?"),
    "vector": _Vector(own="float[]?", tensor="Tensor?"),
    "fill": _Fill(own="Scalar"),
    "values": _Values(own="Scalar?", tensor="Tensor?"),
    "word": _Word(own="str"),
    "dtype": _DType(own="str"),
    "list": _List("be an nf.Neighbors"),
    "periodic_list": _List("come from a search"),
    "handle": Kind(),
}
