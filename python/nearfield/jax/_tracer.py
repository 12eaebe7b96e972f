"""Sends traced calls to XLA, and gives gradient rules to JAX."""

from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from nearfield._frameworks.jax import require_room
from nearfield._primitives import conv, grouping, lists, pairs, search
from nearfield._primitives.base import Arguments, Primitive
from nearfield._primitives.dry_run import Placeholder, dry_run
from nearfield._primitives.tracer import Tracer
from nearfield.jax._ffi import ForeignCall, register


class _JaxTracer(Tracer):
    """It is also the engine of the gradient rules."""

    framework = "JAX"
    xp = jnp

    def owns(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def constant(self, values: Any, dtype: str | None = None, like: Any = None) -> jax.Array:
        return jnp.asarray(values, dtype and jax.dtypes.canonicalize_dtype(dtype))

    def require_room(self, label: str, values: np.ndarray[Any, Any]) -> None:
        require_room(label, values)

    def detached(self, array: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(array)

    def copied(self, array: jax.Array) -> jax.Array:
        return array

    def moved(self, array: jax.Array, like: jax.Array) -> jax.Array:
        return array

    def widened(self, indices: jax.Array) -> jax.Array:
        return indices.astype(int)

    def arange(self, count: int, like: jax.Array) -> jax.Array:
        return jnp.arange(count)

    def apply(self, primitive: Primitive, arguments: Arguments) -> Any:
        return self.call(primitive.name, arguments)

    def bind(self, primitive: Primitive, flat: list[Any]) -> Any:
        call = ForeignCall(primitive, flat)
        arrays = [value for value in flat if self.owns(value)]
        dry_run(primitive, call.flat([Placeholder(x.shape, x.dtype) for x in arrays]))
        dtypes = [x.dtype for x in call.results(arrays) if x is not None]
        smooth = any(jnp.issubdtype(dtype, jnp.inexact) for dtype in dtypes)
        if primitive.differentiable and smooth:
            results = _with_gradient(call)(*arrays)
        else:
            results = call(*map(self.detached, arrays))
        return _as_returned(results)


def _as_returned(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else results


def _with_gradient(call: ForeignCall) -> Any:
    primitive = call.primitive
    op: Any = jax.custom_vjp(lambda *arrays: call(*arrays))

    def forward(*primals: Any) -> Any:
        arrays = [primal.value for primal in primals]
        wanted = [s.parameter for s, x in zip(call.operands, primals, strict=True) if x.perturbed]
        primitive.refuse_gradients(wanted)
        results = op(*arrays)
        kept = primitive.keep(call.arguments(arrays), _as_returned(results))
        return results, _pullback(call, kept, wanted, [array.dtype for array in arrays])

    op.defvjp(forward, lambda pullback, gradients: pullback(gradients), symbolic_zeros=True)
    return op


def _pullback(call: ForeignCall, kept: Arguments, wanted: Collection[str], dtypes: Any) -> Any:
    """A function of the results' gradients, as a pytree whose leaves are the kept arrays."""
    leaves, structure = jax.tree.flatten(kept)
    arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
    others = [None if at in arrays else leaf for at, leaf in enumerate(leaves)]
    primitive = call.primitive

    def pull(saved: dict[int, Any], gradients: Sequence[Any]) -> tuple[Any, ...]:
        found = {}
        arrives = any(x is not None and not isinstance(x, SymbolicZero) for x in gradients)
        if arrives and any(name in wanted for name in primitive.differentiable):
            restored = [saved.get(at, leaf) for at, leaf in enumerate(others)]
            values = jax.tree.unflatten(structure, restored)
            found = primitive.backward(TRACER, values, gradients[primitive.smooth_result], wanted)
        return tuple(
            None if found.get(slot.name) is None else found[slot.name].astype(dtype)
            for slot, dtype in zip(call.operands, dtypes, strict=True)
        )

    return jax.tree_util.Partial(pull, arrays)  # type: ignore[no-untyped-call]


# Those that `src/xla` has a handler for.
_PRIMITIVES = [op for module in (search, lists, grouping, pairs, conv) for op in module.PRIMITIVES]
register(_PRIMITIVES)

TRACER = _JaxTracer(_PRIMITIVES)
