"""Turns one op's Python arguments into the library's, and its results back."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from nearfield._runtime import _core
from nearfield._runtime.arrays import BY_TYPE, Framework, framework_of, share

#: A NumPy, PyTorch, CuPy or JAX array, an `nf.Tensor`, or anything else with `__dlpack__`.
Array: TypeAlias = Any

#: Where the clouds of a ragged batch start and end.
Splits: TypeAlias = Array | Sequence[int]

_INT64_MAX = 2**63 - 1
# Made once: `a | b` builds a new union on every call.
NUMBERS = (float, int, np.floating, np.integer)
SEQUENCES = (list, tuple)


class Call:
    """Runs where its first array lives, and gives results of that array's kind."""

    __slots__ = ("_borrows", "_first", "_framework", "_place", "context", "op")

    def __init__(self, op: str, name: str, first: Array) -> None:
        self.op = op
        self._first = first
        self._borrows = False
        self._framework = framework = BY_TYPE.get(type(first)) or self._framework_of(name, first)
        try:
            self._place = place = framework.place(first)
        except ValueError as error:
            raise ValueError(f"{op}: {name}: {error}") from None
        self.context = place.context

    def _framework_of(self, name: str, array: Array) -> Framework:
        framework = framework_of(array)
        if framework is None:
            raise self.wrong_type(name, "an array with __dlpack__", array)
        return framework

    def use_framework_threads(self) -> None:
        self.context = self._framework.on_own_threads(self._place)

    def wrong_type(self, name: str, expected: str, value: object) -> TypeError:
        return TypeError(f"{self.op}: {name} must be {expected}, got {type(value).__name__}")

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.op}: {message}")

    def tensor(self, name: str, array: Array) -> _core.Tensor:
        """Share an array."""
        same = type(array) is type(self._first)
        framework = self._framework if same else self._framework_of(name, array)
        try:
            tensor = framework.take(array, self._place)
        except (BufferError, TypeError) as error:
            raise TypeError(f"{self.op}: {name} cannot be shared: {error}") from None
        except ValueError as error:
            raise ValueError(f"{self.op}: {name} cannot be shared: {error}") from None
        if framework is not self._framework and tensor.device != "cpu":
            self._borrows |= not framework.outlasts_work(array, self._place)
        return tensor

    def dtype(self) -> str:
        """That of the first array."""
        return self._framework.dtype(self._first, self._place)

    def own_kind(self, name: str, array: Array) -> Array:
        """The array, or a copy with the kind of the first one."""
        if type(array) is type(self._first) or self._framework_of(name, array) is self._framework:
            return array
        return self.copy(self.tensor(name, array))

    def copy(self, tensor: _core.Tensor | None) -> Array:
        """A copy on the call's device, with the kind of the first array."""
        return None if tensor is None else self.results([_core.copy(self.context, tensor)])[0]

    def integer(self, name: str, value: Any) -> int:
        try:
            return saturated(value)
        except TypeError:
            raise self.wrong_type(name, "an integer", value) from None

    def require_carrier(self, name: str, array: Array, *, forward_mode: bool) -> None:
        """For an array that needs a gradient: the results have to be able to carry it."""
        if type(array) is not type(self._first) and framework_of(array) is not self._framework:
            raise TypeError(
                f"{self.op}: {name} requires a gradient, which a result of type "
                f"{type(self._first).__name__} cannot carry"
            )
        if not forward_mode and self._framework.has_tangent(array):
            raise NotImplementedError(
                f"{self.op}: {name} requires a forward-mode derivative, which this op lacks"
            )

    def begin_write(self, name: str) -> Array:
        """What to write to in place of the first array, which is usually that array."""
        try:
            return self._framework.begin_write(self._first)
        except ValueError as error:
            raise ValueError(f"{self.op}: {name} must be writable, got {error}") from None

    def end_write(self, written: Array) -> None:
        if self._borrows:
            self.context.synchronize()
        self._framework.end_write(self._first, written, self._place)

    def invoke(self, op: _core.Op, arguments: Any, share: tuple[Any, ...]) -> list[Any]:
        """The op's results, in the kind of the first array."""
        framework = self._framework
        found = op.invoke(
            self.context, arguments, share, self, framework.is_numpy, framework.exchange
        )
        if not framework.takes_results:
            return self.results(found)
        if self._borrows:
            self.context.synchronize()
        return found  # type: ignore[no-any-return]

    def results(self, found: Sequence[Any]) -> list[Any]:
        """The arrays among them in the kind of the first array."""
        if self._borrows:
            self.context.synchronize()
        give, first, place = self._framework.give, self._first, self._place
        try:
            return [x if x is None or type(x) is int else give(x, first, place) for x in found]
        except ValueError as error:
            raise self.error(str(error)) from None


def shape_of(array: Array) -> Sequence[int]:
    """An array may have nothing but DLPack's two methods."""
    return array.shape if hasattr(array, "shape") else share(array).shape


def with_record_type(rows: Array, source: Array) -> Array:
    """NumPy's records come back from the library as plain bytes."""
    opaque = isinstance(rows, np.ndarray) and rows.dtype.kind == "V"
    return rows.view(source.dtype) if opaque else rows


def saturated(value: Any) -> int:
    """An integer within 64 bits, where any limit or index means the same as a larger one."""
    return max(-_INT64_MAX, min(operator.index(value), _INT64_MAX))


def dtype_name(dtype: Any) -> Any:
    """The name of a NumPy, PyTorch, CuPy or JAX dtype. The op refuses anything else."""
    if isinstance(dtype, str):
        return dtype
    return getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")


def as_sequence(value: Any) -> Sequence[Any]:
    """For an argument that is one number for all axes, or one for each."""
    return value if isinstance(value, SEQUENCES) or getattr(value, "ndim", 0) > 0 else [value]
