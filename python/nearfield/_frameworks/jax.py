"""JAX arrays outside its transformations."""

from typing import Any

import jax
import numpy as np

from nearfield._runtime import _core
from nearfield._runtime.arrays import Framework, Place


def _require_values(array: Any) -> None:
    if isinstance(array, jax.core.Tracer):
        raise ValueError("JAX cannot trace this call; make it on concrete arrays")


def require_room(label: str, values: Any) -> None:
    """Without x64, JAX narrows 64-bit values silently. They may be NumPy's or its own."""
    narrow = jax.dtypes.canonicalize_dtype(values.dtype)
    if narrow == values.dtype:
        return
    with jax.enable_x64(True), np.errstate(over="ignore"):
        fits = bool(((values.astype(narrow) == values) | (values != values)).all())
    if not fits:
        raise ValueError(
            f"{label} holds {values.dtype} values that JAX would change by narrowing them to "
            f"{narrow}; turn on jax_enable_x64, or convert them first"
        )


class Jax(Framework):
    def place(self, array: Any) -> Place:
        _require_values(array)
        return super().place(array)

    def take(self, array: Any, place: Place) -> _core.Tensor:
        _require_values(array)
        return super().take(array, place)

    def give(self, result: Any, like: Any, place: Place) -> Any:
        if jax.dtypes.canonicalize_dtype(name := result.dtype).name == name:
            return super().give(result, like, place)
        with jax.ensure_compile_time_eval():  # Concrete arrays may be used inside a trace.
            with jax.enable_x64(True):
                wide = super().give(result, like, place)
            require_room("the result", np.asarray(wide) if place.device == "cpu" else wide)
        return wide.astype(jax.dtypes.canonicalize_dtype(name))

    def begin_write(self, array: Any) -> Any:
        # JAX does not set DLPack's read-only flag.
        raise ValueError("a read-only array of JAX")


FRAMEWORK = Jax()
