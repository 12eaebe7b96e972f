"""Sends traced calls to XLA, and gives gradient rules to JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from nearfield._frameworks.jax import require_room
from nearfield._runtime import plugins
from nearfield._runtime.arrays import Placeholder
from nearfield._runtime.call import dtype_name
from nearfield._runtime.op import Arguments, Names, Op
from nearfield._runtime.tracing import Tracer
from nearfield.jax._ffi import ForeignCall, register


class _JaxTracer(Tracer):
    framework = "JAX"
    xp = jnp
    keeps_numbers = False

    def tracer_for(self, array: Any) -> Tracer | None:
        return self if isinstance(array, jax.core.Tracer) else None

    def bind(self, op: Op[Any], flat: list[Any]) -> Any:
        call = ForeignCall(self, op, flat)
        arrays = [value for value in jax.tree.leaves(flat) if self.owns(value)]
        if any(jax.export.is_symbolic_dim(length) for x in arrays for length in x.shape):
            raise ValueError(f"{op.label}: shapes must be concrete under JAX, got symbolic ones")
        op.dry_run(call.flat([Placeholder(x.shape, dtype_name(x.dtype)) for x in arrays]))
        dtypes = [x.dtype for x in call.results(arrays) if x is not None]
        smooth = any(jnp.issubdtype(dtype, jnp.inexact) for dtype in dtypes)
        if smooth and (op.differentiable or op.refused):
            return _with_gradient(call)(*arrays)
        return call(*map(self.detached, arrays))

    def owns(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def constant(self, values: Any, dtype: str | None = None, like: Any = None) -> jax.Array:
        return jnp.asarray(values, dtype and jax.dtypes.canonicalize_dtype(dtype))

    def require_room(self, label: str, values: np.ndarray[Any, Any]) -> None:
        require_room(label, values)

    def detached(self, array: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(array)

    def overwrite(self, label: str, array: jax.Array, values: jax.Array) -> None:
        raise ValueError(
            f"{label} must be writable, got an array that JAX traces; pass inplace=False"
        )

    def cast(self, array: jax.Array, dtype: str) -> jax.Array:
        return array.astype(jax.dtypes.canonicalize_dtype(dtype))

    def arange(self, count: int, like: jax.Array) -> jax.Array:
        return jnp.arange(count)


def _with_gradient(call: ForeignCall) -> Any:
    op = call.op
    function: Any = jax.custom_vjp(lambda *arrays: call(*arrays))

    def forward(*primals: Any) -> Any:
        arrays = [primal.value for primal in primals]
        wanted = [s.parameter for s, x in zip(call.operands, primals, strict=True) if x.perturbed]
        op.refuse_gradients(wanted)
        results = function(*arrays)
        kept = op.keep(op.restore(call.flat(arrays)), results) if op.differentiable else {}
        return results, _pullback(call, kept, wanted, [array.dtype for array in arrays])

    function.defvjp(forward, lambda pullback, gradients: pullback(gradients), symbolic_zeros=True)
    return function


def _pullback(call: ForeignCall, kept: Arguments, wanted: Names, dtypes: Any) -> Any:
    """A function of the results' gradients, as a pytree whose leaves are the kept arrays."""
    leaves, structure = jax.tree.flatten(kept)
    arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
    others = [None if at in arrays else leaf for at, leaf in enumerate(leaves)]
    op = call.op

    def pull(saved: dict[int, Any], gradients: Sequence[Any]) -> tuple[Any, ...]:
        found = {}
        gradients = [None if isinstance(x, SymbolicZero) else x for x in gradients]
        if any(x is not None for x in gradients) and any(
            name in wanted for name in op.differentiable
        ):
            restored = [saved.get(at, leaf) for at, leaf in enumerate(others)]
            values = jax.tree.unflatten(structure, restored)
            # JAX hands a rule NumPy arrays and its own literals too.
            gradients = [x if x is None else jnp.asarray(x) for x in gradients]
            found = op.backward(_TRACER, values, gradients[op.smooth_result], wanted)
        return tuple(
            None if found.get(slot.name) is None else found[slot.name].astype(dtype)
            for slot, dtype in zip(call.operands, dtypes, strict=True)
        )

    return jax.tree_util.Partial(pull, arrays)  # type: ignore[no-untyped-call]


_TRACER = _JaxTracer()
register()
plugins.register("jax", _TRACER)
