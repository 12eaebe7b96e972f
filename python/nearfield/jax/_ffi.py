"""Calls a primitive through XLA's foreign function interface; `src/xla` is the other side."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from nearfield import _core
from nearfield._primitives.base import Primitive, Slot

_LIBRARY = Path(_core.__file__).parent / "lib" / "libnearfield_xla.so"


def register(primitives: Sequence[Primitive]) -> None:
    """JAX keeps the handlers of a platform that it lacks until that appears."""
    if not _LIBRARY.exists():
        raise RuntimeError(
            f"JAX cannot trace nearfield's ops: this build has no {_LIBRARY.name}, since jaxlib "
            "was missing when it was made"
        )
    library = ctypes.CDLL(str(_LIBRARY))
    handlers = {"cpu": library.nearfield_xla_cpu, "CUDA": library.nearfield_xla_cuda}
    for platform, handler in handlers.items():
        for primitive in primitives:
            capsule = jax.ffi.pycapsule(handler)  # type: ignore[no-untyped-call]
            jax.ffi.register_ffi_target(f"nearfield_{primitive.name}", capsule, platform)


class ForeignCall:
    """One op with all but its arrays fixed. It holds no tracer, so closures may keep it."""

    def __init__(self, primitive: Primitive, flat: Sequence[Any]) -> None:
        self.primitive = primitive
        given = [pair for pair in zip(primitive.slots, flat, strict=True) if pair[1] is not None]
        self.operands = [slot for slot, _ in given if slot.type.startswith("Tensor")]
        self._fixed = {slot: value for slot, value in given if slot not in self.operands}

    def arguments(self, arrays: Sequence[Any]) -> dict[str, Any]:
        return self.primitive.restore(self.flat(arrays))

    def flat(self, arrays: Sequence[Any]) -> list[Any]:
        values = self._fixed | dict(zip(self.operands, arrays, strict=True))
        return [values.get(slot) for slot in self.primitive.slots]

    def results(self, arrays: Sequence[Any]) -> list[Any]:
        """Their shapes and dtypes. Without `jax_enable_x64`, integers have 32 bits."""
        describe: Any = jax.ShapeDtypeStruct
        return [
            x and describe(x.shape, jax.dtypes.canonicalize_dtype(x.dtype))
            for x in self.primitive.shapes(self.arguments(arrays), self._refuse_unknown_size)
        ]

    def __call__(self, *arrays: Any) -> tuple[Any, ...]:
        """One array or None for each of the primitive's results."""
        if not self._maps_to_dense_batch(arrays):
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

    def _maps_to_dense_batch(self, arrays: Sequence[Any]) -> bool:
        return (
            self.primitive.takes_dense_batches
            and arrays[0].ndim == 2
            and all(slot.name in ("points", "queries", "centers") for slot in self.operands)
            and not any(slot.name.endswith("_list") for slot in self._fixed)
        )

    def _call(self, *arrays: Any) -> tuple[Any, ...]:
        primitive = self.primitive
        names = [name.removesuffix("?") for name in primitive.returns]
        named = zip(names, self.results(arrays), strict=True)
        results = {name: x for name, x in named if x is not None}
        # An attribute with an array's name gives its position.
        attributes = {slot.name: self._attribute(slot) for slot in self._fixed}
        attributes |= {slot.name: np.int64(at) for at, slot in enumerate(self.operands)}
        attributes |= {f"result_{name}": np.int64(at) for at, name in enumerate(results)}
        call = jax.ffi.ffi_call(
            f"nearfield_{primitive.name}", list(results.values()), vmap_method="sequential"
        )
        found = dict(zip(results, call(*arrays, op=primitive.name, **attributes), strict=True))
        return tuple(found.get(name) for name in names)

    def _attribute(self, slot: Slot) -> Any:
        """A string, or numbers of 64 bits."""
        value = self._fixed[slot]
        if isinstance(value, str):
            return value
        if isinstance(value, complex):
            raise TypeError(f"{self.primitive.name}: {slot.name} must be real under JAX")
        is_real = slot.type.startswith("float") or isinstance(value, float)
        return np.array(value, np.float64 if is_real else np.int64)[()]

    def _refuse_unknown_size(self) -> int:
        raise ValueError(
            f"{self.primitive.name}: capacity must be given while JAX traces, since it needs the "
            "shapes of results"
        )
