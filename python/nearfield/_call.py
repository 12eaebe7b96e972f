"""Turns one op's Python arguments into the library's, and its results back."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from nearfield import _core
from nearfield._frameworks import framework_of
from nearfield._frameworks.base import Framework

#: A NumPy, PyTorch, CuPy or JAX array, an `nf.Tensor`, or anything else with `__dlpack__`.
Array: TypeAlias = Any

#: Where the clouds of a ragged batch start and end.
Splits: TypeAlias = Array | Sequence[int]

_INT64_MAX = 2**63 - 1
# Made once: `a | b` builds a new union on every call.
_NUMBERS = (float, int, np.floating, np.integer)
_SEQUENCES = (list, tuple)


class Call:
    """Runs where its first array lives, and gives results of that array's kind."""

    __slots__ = ("_borrows", "_first", "_framework", "_op", "_place", "context")

    def __init__(self, op: str, name: str, first: Array) -> None:
        self._op = op
        self._first = first
        self._borrows = False
        self._framework = self._framework_of(name, first)
        try:
            self._place = self._framework.place(first)
        except ValueError as error:
            raise ValueError(f"{op}: {name}: {error}") from None
        self.context = self._place.context

    def _framework_of(self, name: str, array: Array) -> Framework:
        framework = framework_of(array)
        if framework is None:
            raise self._wrong_type(name, "an array with __dlpack__", array)
        return framework

    def _wrong_type(self, name: str, expected: str, value: object) -> TypeError:
        return TypeError(f"{self._op}: {name} must be {expected}, got {type(value).__name__}")

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self._op}: {message}")

    def tensor(self, name: str, array: Array, *, differentiable: bool = False) -> _core.Tensor:
        """Share an array. `differentiable` says that the results vary smoothly with it."""
        framework = self._framework if array is self._first else self._framework_of(name, array)
        if differentiable and framework.needs_gradient(array):
            raise NotImplementedError(
                f"{self._op}: {name} requires a gradient, which this op cannot give; "
                "detach it, or call under torch.no_grad()"
            )
        try:
            tensor = framework.take(array, self._place)
        except (BufferError, TypeError) as error:
            raise TypeError(f"{self._op}: {name} cannot be shared: {error}") from None
        except ValueError as error:
            raise ValueError(f"{self._op}: {name} cannot be shared: {error}") from None
        if framework is not self._framework and tensor.device != "cpu":
            self._borrows |= not framework.outlasts_work(array, self._place)
        return tensor

    def optional(
        self, name: str, array: Array | None, *, differentiable: bool = False
    ) -> _core.Tensor | None:
        return None if array is None else self.tensor(name, array, differentiable=differentiable)

    def splits(self, name: str, splits: Splits | None) -> _core.Tensor | None:
        """Share an array, or copy a list of integers to the device."""
        if splits is None:
            return None
        if not isinstance(splits, _SEQUENCES):
            return self.tensor(name, splits)
        values = np.array([self.integer(f"each of {name}", split) for split in splits], np.int64)
        return self.tensor(name, self.copy(self.tensor(name, values)))

    def own_kind(self, name: str, array: Array) -> Array:
        """The array, or a copy with the kind of the first one."""
        if self._framework_of(name, array) is self._framework:
            return array
        return self.copy(self.tensor(name, array))

    def copy(self, tensor: _core.Tensor | None) -> Array:
        """A copy on the call's device, with the kind of the first array."""
        return None if tensor is None else self.result(_core.copy(self.context, tensor))

    def box(self, box: Array | Sequence[Any]) -> _core.Tensor:
        """Share an array, or make one on the CPU from nested lists or NumPy's integers."""
        if isinstance(box, _SEQUENCES) or (isinstance(box, np.ndarray) and box.dtype.kind in "iu"):
            try:
                box = np.array(box, np.float64)
            except (TypeError, ValueError):
                raise self.error(
                    f"box must hold numbers in rows of one length, got {box}"
                ) from None
        return self.tensor("box", box)

    def flags(self, name: str, value: bool | Sequence[bool] | Array) -> list[bool]:
        """One flag or several."""
        flags = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
        if flags.dtype.kind not in "biu" or flags.ndim > 1 or flags.size == 0:
            raise TypeError(f"{self._op}: {name} must be a bool or one per axis, got {value!r}")
        return [bool(flag) for flag in flags.ravel()]

    def integers(self, name: str, value: Any) -> int | list[int]:
        """One integer or several. An array is read, which takes a wait if it is on a GPU."""
        if not isinstance(value, _NUMBERS) and framework_of(value) is not None:
            value = self.tensor(name, value).numpy().tolist()
        if isinstance(value, _SEQUENCES):
            return [self.integer(f"each of {name}", item) for item in value]
        return self.integer(name, value)

    def numbers(self, name: str, value: Any) -> list[float]:
        """One number or a row of them. An array is read, which takes a wait if it is on a GPU."""
        if not isinstance(value, _NUMBERS) and framework_of(value) is not None:
            value = self.tensor(name, value, differentiable=True).numpy().tolist()
        values = value if isinstance(value, _SEQUENCES) else [value]
        if not all(isinstance(item, _NUMBERS) for item in values):
            raise self._wrong_type(name, "a number or a row of numbers", value)
        return [float(item) for item in values]

    def number(self, name: str, value: Any) -> float:
        values = self.numbers(name, value)
        if len(values) != 1:
            raise self.error(f"{name} must be one number, got {len(values)}")
        return values[0]

    def fill(self, value: complex) -> _core.Tensor | None:
        """What pads a result. None stands for zero."""
        if type(value) is int and value == 0:
            return None
        element = np.asarray(value)
        if element.dtype.kind not in "biufc":
            raise self._wrong_type("fill", "a number", value)
        return self.tensor("fill", element)

    def limit(self, name: str, value: Any) -> int | None:
        return None if value is None else self.integer(name, value)

    def number_or_tensor(
        self, name: str, value: float | Array, *, differentiable: bool = False
    ) -> float | _core.Tensor:
        """A 0-d array counts as a number, which takes a wait if it is on a GPU."""
        if isinstance(value, _NUMBERS):
            return float(value)
        if framework_of(value) is None:
            raise self._wrong_type(name, "a number or an array", value)
        tensor = self.tensor(name, value, differentiable=differentiable)
        return float(value.item()) if tensor.ndim == 0 else tensor

    def integer(self, name: str, value: Any) -> int:
        try:
            return saturated(value)
        except TypeError:
            raise self._wrong_type(name, "an integer", value) from None

    @property
    def needs_gradient(self) -> bool:
        """Whether the first array does."""
        return self._framework.needs_gradient(self._first)

    def carries_gradient(self, **arrays: Any) -> bool:
        """Whether a result that varies smoothly with these is expected to."""
        carries = False
        for name, array in arrays.items():
            framework = None if array is None else framework_of(array)
            if framework is None or not framework.needs_gradient(array):
                continue
            if framework is not self._framework:
                raise TypeError(
                    f"{self._op}: {name} requires a gradient, which a result of type "
                    f"{type(self._first).__name__} cannot carry"
                )
            if framework.has_tangent(array):
                raise NotImplementedError(
                    f"{self._op}: {name} requires a forward-mode derivative, which this op lacks"
                )
            carries = True
        return carries

    def begin_write(self, name: str) -> Array:
        """What to write to in place of the first array, which is usually that array."""
        try:
            return self._framework.begin_write(self._first)
        except ValueError as error:
            raise ValueError(f"{self._op}: {name} must be writable, got {error}") from None

    def end_write(self, written: Array) -> None:
        if self._borrows:
            self.context.synchronize()
        self._framework.end_write(self._first, written, self._place)

    def result(self, tensor: Any) -> Array:
        if self._borrows:
            self.context.synchronize()
        if tensor is None:
            return None
        try:
            return self._framework.give(tensor, self._first, self._place)
        except ValueError as error:
            raise self.error(str(error)) from None


def saturated(value: Any) -> int:
    """An integer within 64 bits, where any limit or index means the same as a larger one."""
    return max(-_INT64_MAX, min(operator.index(value), _INT64_MAX))


def dtype_name(dtype: Any) -> Any:
    """The name of a NumPy, PyTorch, CuPy or JAX dtype. The op refuses anything else."""
    if isinstance(dtype, str):
        return dtype
    return getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
