"""What stands between NumPy's brackets, as an argument, and the shape that it selects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield._runtime.arrays import framework_of
from nearfield._runtime.call import Array, Call, dtype_name, saturated
from nearfield._runtime.kinds import Kind
from nearfield._runtime.tracing import Tracer


def is_array(value: object) -> bool:
    return framework_of(value) is not None


def parse(op: str, index: Any) -> list[Any]:
    """The index as a list of integers, slices, None, `...` and arrays."""
    return [_parse_item(op, item) for item in (index if isinstance(index, tuple) else (index,))]


def _parse_item(op: str, item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice) or is_array(item):
        return item
    if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_):
        return saturated(item)
    array = np.asarray(item)
    if array.size == 0:
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            f"{op}: index must hold integers, slices, None, ... and integer or boolean "
            f"arrays, got {type(item).__name__} of {array.dtype}"
        )
    return array


class _Index(Kind):
    """Flat, it is a pattern such as "@,#::#,...", with "#" for a number and "@" for an array."""

    is_compound = True

    def share(self, call: Call, name: str, value: Any) -> Any:
        items = []
        for given in self.arrays(value):
            is_shared = framework_of(given) is not None
            item = given if is_shared else _parse_item(call.op, given)
            items.append(call.tensor(name, item) if is_shared or type(item) is np.ndarray else item)
        return items

    def adopt(self, call: Call, tracer: Tracer, name: str, value: Any) -> Any:
        return tuple(parse(call.op, value))

    def arrays(self, value: Any) -> Sequence[Any]:
        return value if isinstance(value, tuple) else (value,)

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        tokens, numbers, arrays = [], [], []
        for item in self.arrays(value):
            # First, since comparing a slice with None would fix its bounds in the graph.
            if isinstance(item, slice):
                bounds = item.start, item.stop, item.step
                tokens.append(":".join(["" if bound is None else "#" for bound in bounds]))
                numbers += [tracer.integer(label, bound) for bound in bounds if bound is not None]
            elif item is None or item is Ellipsis:
                tokens.append("None" if item is None else "...")
            elif tracer.owns(item) or isinstance(item, np.ndarray):
                tokens.append("@")
                arrays.append(tracer.array(label, item))
            elif isinstance(item, (bool, list, tuple)):
                tokens.append("@")
                array = tracer.constant(item)
                arrays.append(tracer.cast(array, "int64") if 0 in array.shape else array)
            else:
                tokens.append("#")
                numbers.append(tracer.integer(label, item))
        return [",".join(tokens), numbers, arrays]

    def restore(self, values: Sequence[Any]) -> Any:
        pattern, numbers, arrays = values[0], iter(values[1]), iter(values[2])

        def item(token: str) -> Any:
            if ":" in token:
                return slice(*[next(numbers) if bound else None for bound in token.split(":")])
            if token in ("#", "@"):
                return next(numbers if token == "#" else arrays)
            return None if token == "None" else Ellipsis

        return tuple([item(token) for token in pattern.split(",") if token])


INDEX = _Index(own="str", numbers="SymInt[]", tensors="Tensor[]")


def indexed_shape(tracer: Tracer, x: Array, index: Sequence[Any]) -> list[int]:
    """By NumPy's rules, which differ from PyTorch's where integers stand beside arrays."""
    spare = x.ndim - sum(map(_axes_taken, index))
    shape: list[int] = []
    picks = []  # where each integer or array stands: in the index, and in the shape
    axis = 0
    for position, item in enumerate(index):
        if item is None:
            shape.append(1)
        elif item is Ellipsis:
            shape += x.shape[axis : axis + spare]
            axis += spare
        elif isinstance(item, slice):
            shape.append(tracer.slice_length(x.shape[axis], item))
        else:
            picks.append((position, len(shape)))
        axis += _axes_taken(item)
    shape += x.shape[axis:]

    arrays = [item for item in index if hasattr(item, "shape")]
    if not arrays:
        return shape
    shapes = [array.shape for array in arrays if not _is_mask(array)]
    picked = list(tracer.xp.broadcast_shapes(*shapes))
    # A mask is a vector of unknown length, unless it has to match another.
    if len(shapes) < len(arrays) and (not picked or tracer.may_be_one(picked[-1])):
        picked = [*picked[:-1], tracer.unknown_size("index_get: index must hold no mask")]
    side_by_side = picks[-1][0] - picks[0][0] == len(picks) - 1
    place = picks[0][1] if side_by_side else 0
    return [*shape[:place], *picked, *shape[place:]]


def _axes_taken(item: Any) -> int:
    if _is_mask(item):
        return item.ndim  # type: ignore[no-any-return]
    return 0 if item is None or item is Ellipsis else 1


def _is_mask(item: Any) -> bool:
    return hasattr(item, "dtype") and dtype_name(item.dtype) == "bool"
