"""What the `nf.` functions hand a call to, when a compiler records it."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearfield._call import Array
from nearfield._primitives.base import Arguments, Primitive


class Tracer:
    """`torch.compile` follows `call` down to `bind`, so all on the way is plain Python."""

    framework: str

    def __init__(self, primitives: Iterable[Primitive]) -> None:
        self.primitives = {primitive.name: primitive for primitive in primitives}

    def call(self, op: str, arguments: Arguments) -> Any:
        """`arguments` holds at least the op's parameters. PyTorch 2.11 cannot follow `locals()`."""
        if op not in self.primitives:
            raise NotImplementedError(
                f"{op}: {self.framework} cannot trace this op; call it on concrete arrays"
            )
        primitive = self.primitives[op]
        flat = primitive.flatten(self, arguments)
        return primitive.finish(flat, self.bind(primitive, flat))

    def array(self, label: str, value: Any, *, rounded: bool = False) -> Array:
        """`label` is "op: argument". A NumPy array becomes a constant.

        `rounded` says that the op itself rounds the values to the dtype that it computes in.
        """
        if self.owns(value):
            return value
        if isinstance(value, np.ndarray):
            if not rounded:
                self.require_room(label, value)
            return self.constant(value.copy())
        raise TypeError(
            f"{label} must be an array of {self.framework} or NumPy while tracing, "
            f"got {type(value).__name__}"
        )

    def integer(self, label: str, value: Any) -> int:
        try:
            return operator.index(value)
        except TypeError:
            raise TypeError(
                f"{label} must be an integer that is known while tracing, "
                f"got {type(value).__name__}"
            ) from None

    def number(self, label: str, value: Any) -> float:
        if not self.is_number(value):
            raise TypeError(f"{label} must be a number, got {type(value).__name__}")
        return float(value)

    def is_number(self, value: Any) -> bool:
        return isinstance(value, (float, int, np.floating, np.integer))

    def owns(self, value: Any) -> bool:
        """Whether it is one of the framework's arrays."""
        raise NotImplementedError

    def constant(self, values: Any, dtype: str | None = None, like: Array | None = None) -> Array:
        """From lists or from NumPy. It is on the device of `like`, or else may be anywhere."""
        raise NotImplementedError

    def require_room(self, label: str, values: np.ndarray[Any, Any]) -> None:
        """Refuse an array that would change as a constant."""

    def detached(self, array: Array) -> Array:
        raise NotImplementedError

    def copied(self, array: Array) -> Array:
        """An array that later changes to this one do not reach, but gradients come back from."""
        raise NotImplementedError

    def bind(self, primitive: Primitive, flat: list[Any]) -> Any:
        """Record the op, and return what its `run` would."""
        raise NotImplementedError
