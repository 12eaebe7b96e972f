"""Lets JAX take the results of ops apart, and `jax.export` store them."""

import json
from typing import Any

import jax

from nearfield._kernel_map import KernelMap
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList
from nearfield._voxels import PooledVoxels, Subsample, Voxels


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _register(kind: type[PairList] | type[KernelMap]) -> None:
    def flatten(found: Any) -> tuple[Any, Any]:
        arrays = [(jax.tree_util.GetAttrKey(name), getattr(found, name)) for name in kind._ARRAYS]
        return arrays, tuple(getattr(found, name) for name in kind._SIZES)

    def unflatten(sizes: Any, arrays: Any) -> Any:
        return kind._of(dict(zip(kind._ARRAYS + kind._SIZES, (*arrays, *sizes), strict=True)))

    jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)
    jax.export.register_pytree_node_serialization(
        kind,
        serialized_name=f"nearfield.{kind.__name__}",
        serialize_auxdata=lambda sizes: json.dumps(sizes).encode(),
        deserialize_auxdata=lambda text: _as_tuples(json.loads(text)),
    )


_register(KernelMap)
_register(KnnResult)
_register(Neighbors)
for _tuple in (PooledVoxels, Subsample, Voxels):
    jax.export.register_namedtuple_serialization(
        _tuple, serialized_name=f"nearfield.{_tuple.__name__}"
    )
