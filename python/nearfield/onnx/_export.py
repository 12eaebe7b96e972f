"""Tells PyTorch's exporter how to write each op; `src/bindings/onnx` is the other side."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from onnxscript import ir
from torch.onnx._internal.exporter import _core as exporter
from torch.onnx._internal.exporter._torchlib._torchlib_registry import onnx_impl

from nearfield._runtime.op import Op, Shapes, Slot
from nearfield.torch._ops import REGISTERED
from nearfield.torch._tracer import TRACER

_TORCH_DTYPES = {in_onnx: dtype for dtype, in_onnx in exporter._TORCH_DTYPE_TO_ONNX.items()}

# Only the number of results and their dtypes are asked for, which no size changes.
_ANY_SIZE = 2
_GUESSING = copy.copy(TRACER)
_GUESSING.unknown_size = lambda remedy: _ANY_SIZE  # type: ignore[method-assign]


def _stand_in(slot: Slot, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_stand_in(slot, item) for item in value]
    if not isinstance(value, ir.Value):
        return value
    if not slot.type.startswith("Tensor"):
        return _ANY_SIZE
    assert value.shape is not None
    assert value.dtype is not None
    shape = [size if isinstance(size, int) else _ANY_SIZE for size in value.shape]
    return torch.empty(shape, dtype=_TORCH_DTYPES[value.dtype], device="meta")


def _node(
    name: str, inputs: Sequence[ir.Value], domain: str = "", count: int = 1, /, **words: Any
) -> Any:
    node = ir.node(name, inputs, words, domain=domain, num_outputs=count)
    assert exporter.current_tracer is not None
    exporter.current_tracer.nodes.append(node)
    return node.outputs


def _constant(array: Any) -> Any:
    return _node("Constant", [], value=ir.tensor(array))[0]


def _numbers(slot: Slot, value: Any) -> Any:
    """Of 64 bits. Sizes may be values of the graph."""
    dtype = np.float64 if slot.type.startswith("float") or isinstance(value, float) else np.int64
    is_list = isinstance(value, list | tuple)
    items = value if is_list else [value]
    if not any(isinstance(item, ir.Value) for item in items):
        return _constant(np.array(value, dtype))
    kind, shape = (
        ir.DataType.from_numpy(np.dtype(dtype)),
        _constant(np.ones(int(is_list), np.int64)),
    )
    values = [x if isinstance(x, ir.Value) else _constant(np.array(x, dtype)) for x in items]
    parts = [_node("Reshape", [*_node("Cast", [x], to=kind), shape])[0] for x in values]
    return _node("Concat", parts, axis=0)[0] if is_list else parts[0]


def _write(op: Op[Any], flat: Sequence[Any], shapes: Shapes) -> list[Any]:
    words, inputs = {}, []
    for slot, value in zip(op.slots, flat, strict=False):
        if isinstance(value, str):
            words[slot.name] = value
        elif isinstance(value, complex):
            raise TypeError(f"{op.label}: {slot.name} must be real in ONNX")
        elif slot.type == "Tensor[]":
            inputs += [(slot.name, item) for item in value]
        elif value is not None:
            is_array = slot.type.startswith("Tensor")
            inputs.append((slot.name, value if is_array else _numbers(slot, value)))
    names, values = zip(*inputs, strict=True)
    count = sum(shape is not None for shape in shapes)
    found = iter(_node(op.name, values, "nearfield", count, **words, **{"inputs": ",".join(names)}))
    # The exporter wants a value for an absent result too, which nothing then uses.
    return [_constant(np.zeros(0)) if shape is None else next(found) for shape in shapes]


def _register(name: str, op: Op[Any]) -> None:
    def translate(*flat: Any) -> Any:
        stand_ins = [_stand_in(slot, value) for slot, value in zip(op.slots, flat, strict=False)]
        results = _write(op, flat, op.shapes(_GUESSING, op.restore(stand_ins)))
        return results if len(op.returns) > 1 or op.returns[0].endswith("[]") else results[0]

    onnx_impl(getattr(torch.ops.nearfield, name).default, no_compile=True)(translate)


for _name, _op in REGISTERED.items():
    if _op.returns:
        _register(_name, _op)
