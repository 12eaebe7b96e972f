"""What a call is handed to when a compiler or a transformation has to see it."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfield._runtime import _core, plugins
from nearfield._runtime.call import NUMBERS, Array

if TYPE_CHECKING:
    from nearfield._runtime.op import Op

#: Values of these types are never traced, and never need a gradient. It is a dict because
#: `torch.compile` cannot look for a type in a set before PyTorch 2.9.
PLAIN = dict.fromkeys([type(None), np.ndarray, bool, float, int, list, tuple, _core.Tensor])


def tracer_of(*arrays: Any) -> "Tracer | None":
    """What records a call with these arguments, or None if it can simply run.

    Every call pays for this, and `torch.compile` has to be able to follow it.
    """
    for array in arrays:
        if (kind := type(array)) in PLAIN:
            continue
        if hasattr(kind, "__torch_dispatch__"):
            return plugins.torch.tracer_for(kind)  # type: ignore[no-any-return]
        if kind.__module__.startswith("jax") and (tracer := plugins.jax.tracer_for(array)):
            return tracer  # type: ignore[no-any-return]
    return None


class Tracer:
    """A framework, as ops and their gradient rules see it.

    `torch.compile` follows `Op.dispatch` down to `bind`, so all on the way is plain Python.
    """

    framework: str
    #: `torch` or `jax.numpy`. Rules use only what is spelled alike in both.
    xp: Any
    #: Whether `bind` takes an op that writes to an argument.
    records_writes = False
    #: Whether a Python number reaches the library as one, and not as a 64-bit array.
    keeps_numbers = True

    def bind(self, op: "Op[Any]", flat: list[Any]) -> Any:
        """Record the op, and return a sequence of its results."""
        raise NotImplementedError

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

    def is_number(self, value: Any) -> bool:
        return isinstance(value, NUMBERS)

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
        return array

    def overwrite(self, label: str, array: Array, values: Array) -> None:
        raise NotImplementedError

    def cast(self, array: Array, dtype: str) -> Array:
        """To that dtype, or to the widest of its kind that the framework has."""
        raise NotImplementedError

    def moved(self, array: Array, like: Array) -> Array:
        """The array on the device of `like`."""
        return array

    def arange(self, count: int, like: Array) -> Array:
        """On the device of `like`."""
        raise NotImplementedError

    def unknown_size(self, remedy: str) -> int:
        """A new length that depends on the data. `remedy` is the error where there can be none."""
        raise ValueError(
            f"{remedy} while {self.framework} traces, since it needs the shapes of results"
        )

    def may_be_one(self, length: int) -> bool:
        return length == 1

    def slice_length(self, length: int, part: slice) -> int:
        return len(range(length)[part])
