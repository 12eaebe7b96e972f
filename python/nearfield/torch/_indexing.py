"""Nonzero and indexing as primitives. Getting and adding are each other's adjoints."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from nearfield._call import Array
from nearfield._indexing import index_get, index_set, nonzero
from nearfield._primitives import kinds
from nearfield._primitives.base import (
    Arguments,
    Engine,
    LinearRule,
    Primitive,
    Shaped,
    Shapes,
    Unknown,
    shaped_like,
)
from nearfield._primitives.grouping import SPREAD
from nearfield._primitives.kinds import ARRAY, FLAG, Kind
from nearfield._primitives.tracer import Tracer
from nearfield.torch._index_form import INDEX, indexed_shape, leading_part, may_repeat

_MOST_ROWS = 2**31 - 1024  # that `gather` takes


class _Values(Kind):
    def flatten(self, tracer: Tracer, label: str, value: Any, first: Array) -> list[Any]:
        if isinstance(value, (list, tuple)):
            # Python's numbers keep their full width until the library casts them.
            plain = tracer.constant(value)
            if plain.is_complex():
                return [None, tracer.constant(value, "complex128")]
            return [None, tracer.constant(value, "float64") if plain.is_floating_point() else plain]
        if isinstance(value, (torch.Tensor, np.ndarray)):
            return [None, tracer.array(label, value)]
        return [*kinds.SCALAR.flatten(tracer, label, value, first), None]


class _Nonzero(Primitive):
    def run(self, arguments: Arguments) -> Any:
        found = nonzero(**arguments)
        return (found, None) if arguments["capacity"] is None else found

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        ndim, capacity = arguments["x"].ndim, arguments["capacity"]
        if capacity is None:
            return Shaped((ndim, unknown()), "int64"), None
        return Shaped((ndim, capacity), "int64"), Shaped((), "int64")

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        return result[0] if result[1] is None else tuple(result)


class _Get(Primitive, LinearRule):
    differentiable = ("x",)

    def run(self, arguments: Arguments) -> Any:
        return index_get(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        x = arguments["x"]
        return (shaped_like(x, indexed_shape(x, arguments["index"], unknown)),)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        return {"index": arguments["index"], "shape": arguments["x"].shape}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return {"x": _ADD.forward(engine, kept, gradient)}

    def forward(self, engine: Engine, kept: Arguments, tangent: Array) -> Array:
        return engine.apply(self, {"x": tangent, "index": kept["index"], "check": False})


def _spread(values: torch.Tensor, index: tuple[Any, ...], shape: Sequence[int], axes: int) -> Any:
    """As the gradient of `gather`, whose sums do not drift however often a row is picked."""
    count, width = math.prod(shape[:axes]), math.prod(shape[axes:])
    # An unchecked entry that is out of range gives zero, and so the row -1.
    numbers = torch.arange(1, count + 1, dtype=torch.int32, device=values.device)
    rows = index_get(numbers.view(*shape[:axes]), index, check=False).flatten().sub_(1)
    reals = values.resolve_conj().reshape(len(rows), width)
    if values.is_complex():
        reals = torch.view_as_real(reals).flatten(1)
    arguments = {"values": reals, "indices": rows, "weights": None}
    sums = SPREAD.run(arguments | {"shape": (count, reals.shape[1])})
    if values.is_complex():
        sums = torch.view_as_complex(sums.view(count, width, 2))
    return sums.view(*shape)


class _Add(Primitive, LinearRule):
    differentiable = ("values",)

    def run(self, arguments: Arguments) -> Any:
        values = arguments["values"]
        # A 16-bit sum would stop growing after a few hundred terms.
        wide = values.detach().to(torch.promote_types(values.dtype, torch.float32))
        index, shape = arguments["index"], arguments["shape"]
        axes, leading = leading_part(index, len(shape))
        if any(map(may_repeat, index)) and 0 < math.prod(shape[:axes]) <= _MOST_ROWS:
            return _spread(wide, leading, shape, axes).to(values.dtype)
        total = wide.new_zeros(shape)
        index_set(total, index, wide, accumulate=True, check=False)
        return total.to(values.dtype)

    def rehearse(self, arguments: Arguments) -> None:
        """The index has been through `index_get`."""

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return (shaped_like(arguments["values"], arguments["shape"]),)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        return {"index": arguments["index"], "shape": arguments["shape"]}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return {"values": INDEX_GET.forward(engine, kept, gradient)}

    def forward(self, engine: Engine, kept: Arguments, tangent: Array) -> Array:
        return engine.apply(self, {"values": tangent, **kept})


class _Set(Primitive):
    refused = ("x", "values")

    def run(self, arguments: Arguments) -> Any:
        index_set(**arguments)

    def rehearse(self, arguments: Arguments) -> None:
        """An array without elements cannot be written, so only the index is checked."""
        try:
            index_get(arguments["x"], arguments["index"], check=False)
        except (IndexError, TypeError, ValueError) as error:
            raise type(error)(str(error).replace("index_get", self.name, 1)) from None

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return ()


INDEX_GET = _Get("index_get", {"x": ARRAY, "index": INDEX, "check": FLAG}, "out")
_ADD = _Add("index_get_backward", {"values": ARRAY, "index": INDEX, "shape": kinds.INTEGERS}, "out")

PRIMITIVES = (
    _Nonzero(
        "nonzero", {"x": ARRAY, "capacity": kinds.Optional(kinds.INTEGER)}, "indices", "count?"
    ),
    INDEX_GET,
    _ADD,
    _Set(
        "index_set",
        {
            "x": kinds.WRITTEN_ARRAY,
            "index": INDEX,
            "values": _Values(own="Scalar?", tensor="Tensor?"),
            "accumulate": FLAG,
            "check": FLAG,
        },
    ),
)
