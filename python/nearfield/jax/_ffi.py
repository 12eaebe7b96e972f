"""Calls an op through XLA's foreign function interface; `src/bindings/xla` is the other side."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nearfield._runtime import _core
from nearfield._runtime.kinds import KINDS
from nearfield._runtime.op import OPS, Op, Slot
from nearfield._runtime.tracing import Tracer

_LIBRARY = Path(_core.__file__).parent / "lib" / "libnearfield_xla.so"


def register() -> None:
    """JAX keeps the handlers of a platform that it lacks until that appears."""
    if not _LIBRARY.exists():
        return
    library = ctypes.CDLL(str(_LIBRARY))
    handlers = {"cpu": library.nearfield_xla_cpu, "CUDA": library.nearfield_xla_cuda}
    for platform, handler in handlers.items():
        for name in OPS:
            capsule = jax.ffi.pycapsule(handler)  # type: ignore[no-untyped-call]
            jax.ffi.register_ffi_target(f"nearfield_{name}", capsule, platform)


class ForeignCall:
    """One op with all but its arrays fixed. It holds no traced array, so closures may keep it."""

    def __init__(self, tracer: Tracer, op: Op[Any], flat: Sequence[Any]) -> None:
        if not _LIBRARY.exists():
            raise RuntimeError(
                f"JAX cannot trace nearfield's ops: this build has no {_LIBRARY.name}, since "
                "jaxlib was missing when it was made"
            )
        self._tracer, self.op = tracer, op
        self._is_batchable = op.maps_to_dense_batch(flat)
        self.operands: list[Slot] = []
        self._fixed: dict[Slot, Any] = {}
        for slot, value in zip(op.slots, flat, strict=True):
            if slot.type == "Tensor[]":
                self.operands += [slot] * len(value)
            elif value is not None and slot.type.startswith("Tensor"):
                self.operands.append(slot)
            elif value is not None:
                self._fixed[slot] = value

    def flat(self, arrays: Sequence[Any]) -> list[Any]:
        values: dict[Slot, Any] = self._fixed | {
            slot: [] for slot in self.op.slots if slot.type == "Tensor[]"
        }
        for slot, array in zip(self.operands, arrays, strict=True):
            values[slot] = [*values[slot], array] if slot in values else array
        return [values.get(slot) for slot in self.op.slots]

    def results(self, arrays: Sequence[Any]) -> list[Any]:
        """Their shapes and dtypes. Without `jax_enable_x64`, integers have 32 bits."""
        describe: Any = jax.ShapeDtypeStruct
        return [
            x and describe(x.shape, jax.dtypes.canonicalize_dtype(x.dtype))
            for x in self.op.shapes(self._tracer, self.op.restore(self.flat(arrays)))
        ]

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        """One array or None for each of the op's results."""
        if not self._is_batchable:
            return self._call(*arrays)
        mapped: Any = jax.custom_batching.custom_vmap(self._call)

        def rule(size: int, batched: Sequence[bool], *stacks: Any) -> Any:
            if all(batched):
                results = self._call(*stacks)
            else:  # Copies of a shared cloud could be far larger than the result.
                results = jax.vmap(self._call, [0 if flag else None for flag in batched])(*stacks)
            return results, jax.tree.map(lambda _: True, results)

        mapped.def_vmap(rule)
        return tuple(mapped(*arrays))

    def _call(self, *arrays: Any) -> tuple[Any, ...]:
        op, shapes = self.op, self.results(arrays)
        present = [at for at, shape in enumerate(shapes) if shape is not None]
        # An attribute with an array's name gives its position.
        positions = zip(op.slots, self.flat(range(len(arrays))), strict=True)
        attributes = {
            slot.name: self._attribute(slot, x) for slot, x in positions if x not in (None, [])
        }
        for position, at in enumerate(present):
            if at < len(op.returns):  # The items of a list follow its first.
                attributes[f"result_{op.returns[at].rstrip('?[]')}"] = np.int64(position)
        call = jax.ffi.ffi_call(
            f"nearfield_{op.name}", [shapes[at] for at in present], vmap_method="sequential"
        )
        found = dict(zip(present, call(*arrays, op=op.name, **attributes), strict=True))
        return tuple(found.get(at) for at in range(len(shapes)))

    def _attribute(self, slot: Slot, value: Any) -> Any:
        """A string, or numbers of 64 bits."""
        if self.op.parameters[slot.parameter] is KINDS["dtype"]:
            return jax.dtypes.canonicalize_dtype(value).name
        if isinstance(value, str):
            return value
        if isinstance(value, complex):
            raise TypeError(f"{self.op.label}: {slot.name} must be real under JAX")
        is_real = slot.type.startswith("float") or isinstance(value, float)
        return np.array(value, np.float64 if is_real else np.int64)[()]
