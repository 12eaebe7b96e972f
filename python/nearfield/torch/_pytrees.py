"""Lets `torch.export` and `torch.func` take the results of ops apart, as inputs and as outputs."""

from collections.abc import Callable, Iterable
from typing import Any

from torch.fx._pytree import register_pytree_flatten_spec
from torch.utils import _pytree

from nearfield._kernel_map import KernelMap
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._voxels import PooledVoxels, Subsample, Voxels


def register_pytree(
    kind: type, public_name: str, fields: tuple[str, ...], make: Callable[[dict[str, Any]], Any]
) -> None:
    """Exported programs store the name and rely on the order of the fields.

    Sizes are leaves like the tensors, since they may be symbols. A value may lack the last fields.
    """

    def flatten_with_keys(value: Any) -> tuple[list[Any], None]:
        names = [name for name in fields if hasattr(value, name)]
        return [(_pytree.GetAttrKey(name), getattr(value, name)) for name in names], None

    def flatten(value: Any) -> tuple[list[Any], None]:
        return [getattr(value, name) for name in fields if hasattr(value, name)], None

    def unflatten(leaves: Iterable[Any], context: None) -> Any:
        return make(dict(zip(fields, leaves, strict=False)))

    _pytree.register_pytree_node(
        kind,
        flatten,
        unflatten,
        serialized_type_name=public_name,
        flatten_with_keys_fn=flatten_with_keys,
    )
    register_pytree_flatten_spec(kind, lambda value, _: flatten(value)[0])  # up to PyTorch 2.6


for _kind in (KernelMap, KnnResult, Neighbors):
    register_pytree(_kind, f"nearfield.{_kind.__name__}", _kind._ARRAYS + _kind._SIZES, _kind._of)
for _tuple in (PooledVoxels, Subsample, Voxels):
    _pytree._register_namedtuple(_tuple, serialized_type_name=f"nearfield.{_tuple.__name__}")
