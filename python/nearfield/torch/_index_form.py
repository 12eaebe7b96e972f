"""An index as flat arguments, and the shape that it selects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from nearfield._call import Array, dtype_name
from nearfield._primitives.base import Unknown
from nearfield._primitives.kinds import Kind
from nearfield._primitives.tracer import Tracer


class _Index(Kind):
    """A pattern such as "@,#::#,None,...", where "#" is the next number and "@" the next array."""

    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        tokens, numbers, arrays = [], [], []
        for item in value if isinstance(value, tuple) else (value,):
            # First, since comparing a slice with None would fix its bounds in the graph.
            if isinstance(item, slice):
                bounds = item.start, item.stop, item.step
                tokens.append(":".join(["" if bound is None else "#" for bound in bounds]))
                numbers += [tracer.integer(label, bound) for bound in bounds if bound is not None]
            elif item is None or item is Ellipsis:
                tokens.append("None" if item is None else "...")
            elif isinstance(item, (torch.Tensor, np.ndarray)):
                tokens.append("@")
                arrays.append(tracer.array(label, item))
            elif isinstance(item, (bool, list, tuple)):
                tokens.append("@")
                array = tracer.constant(item)
                arrays.append(array if array.numel() > 0 else array.long())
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
            return {"None": None, "...": Ellipsis}[token]

        return tuple([item(token) for token in pattern.split(",") if token])


INDEX = _Index(own="str", numbers="SymInt[]", tensors="Tensor[]")


def indexed_shape(x: torch.Tensor, index: Sequence[Any], unknown: Unknown) -> list[int]:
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
            shape.append(_slice_length(x, x.shape[axis], item))
        else:
            picks.append((position, len(shape)))
        axis += _axes_taken(item)
    shape += x.shape[axis:]

    arrays = [item for item in index if isinstance(item, torch.Tensor)]
    if not arrays:
        return shape
    shapes = [array.shape for array in arrays if array.dtype != torch.bool]
    picked = list(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]
    # A mask is a vector of unknown length, unless it has to match another.
    if len(shapes) < len(arrays) and (not picked or _is_one(picked[-1])):
        picked = [*picked[:-1], unknown()]
    side_by_side = picks[-1][0] - picks[0][0] == len(picks) - 1
    place = picks[0][1] if side_by_side else 0
    return [*shape[:place], *picked, *shape[place:]]


def _is_one(length: Any) -> bool:
    """Or might be, for one that depends on the data."""
    return (isinstance(length, torch.SymInt) and length.node.hint is None) or bool(length == 1)


def _axes_taken(item: Any) -> int:
    if _is_mask(item):
        return item.ndim  # type: ignore[no-any-return]
    return 0 if item is None or item is Ellipsis else 1


def _slice_length(x: torch.Tensor, length: int, item: slice) -> int:
    if item.step is not None and item.step < 0:
        # PyTorch has no negative steps. The same elements of the reversed axis are as many.
        start, stop = (None if bound is None else -1 - bound for bound in (item.start, item.stop))
        item = slice(start, stop, -item.step)
    return x.new_empty([length])[item].shape[0]


def may_repeat(item: Any) -> bool:
    """Whether it is an array of integers."""
    return getattr(item, "ndim", 0) > 0 and not _is_mask(item)


def _is_mask(item: Any) -> bool:
    return hasattr(item, "dtype") and dtype_name(item.dtype) == "bool"


def leading_part(index: Sequence[Any], ndim: int) -> tuple[int, tuple[Any, ...]]:
    """How many axes come before those that the index takes whole, and the index into just them."""
    items = list(index)
    if any(item is Ellipsis for item in items[:-1]):
        return ndim, tuple(items)
    while items and (items[-1] is Ellipsis or _is_whole_slice(items[-1])):
        items.pop()
    return sum(map(_axes_taken, items)), tuple(items)


def _is_whole_slice(item: Any) -> bool:
    return isinstance(item, slice) and item == slice(None)
