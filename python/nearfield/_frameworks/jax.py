"""JAX arrays outside its transformations, and the results of searches as its pytrees."""

from typing import Any

import jax

from nearfield import _core
from nearfield._frameworks.base import Framework, Place
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList


def _require_values(array: Any) -> None:
    if isinstance(array, jax.core.Tracer):
        raise ValueError("JAX cannot trace this call; make it on concrete arrays")


class Jax(Framework):
    def place(self, array: Any) -> Place:
        _require_values(array)
        return super().place(array)

    def take(self, array: Any, place: Place) -> _core.Tensor:
        _require_values(array)
        return super().take(array, place)

    def begin_write(self, array: Any) -> Any:
        # JAX does not set DLPack's read-only flag.
        raise ValueError("a read-only array of JAX")


def _register_pytree(kind: type[PairList]) -> None:
    def flatten(found: PairList) -> tuple[Any, Any]:
        arrays = [(jax.tree_util.GetAttrKey(name), getattr(found, name)) for name in kind._ARRAYS]
        return arrays, tuple(getattr(found, name) for name in kind._SIZES)

    def unflatten(sizes: Any, arrays: Any) -> PairList:
        return kind._of(dict(zip(kind._ARRAYS + kind._SIZES, (*arrays, *sizes), strict=True)))

    jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)


_register_pytree(KnnResult)
_register_pytree(Neighbors)

FRAMEWORK = Jax()
