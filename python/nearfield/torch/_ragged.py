"""Ragged sums and padding as primitives.

In each, a value reaches at most one row of the result. So its gradient is a gather.
"""

import math
from collections.abc import Collection
from typing import Any

import torch

from nearfield._call import Array
from nearfield._grouping import gather
from nearfield._primitives.base import Arguments, Engine, Primitive, Shapes, Unknown, shaped_like
from nearfield._primitives.kinds import ARRAY, FLAG, INTEGER, SCALAR, SPLITS
from nearfield._ragged import ragged_sum, ragged_to_dense


def rows_of(table: torch.Tensor, rows: torch.Tensor) -> Any:
    """Zeros for those out of range."""
    if table.ndim <= 2:  # PyTorch 2.13 cannot compile a reshape of a gradient of unknown length.
        return gather(table, rows, check=False)
    flat = gather(table.reshape(table.shape[0], math.prod(table.shape[1:])), rows, check=False)
    return flat.reshape(rows.shape[0], *table.shape[1:])


def _locate(splits: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The row of each value, which is out of range past the last, and its place in that row."""
    numbers = torch.arange(count, device=splits.device)
    rows = torch.searchsorted(splits.long().contiguous(), numbers, right=True) - 1
    return rows, numbers - splits[rows]


class _OverRows(Primitive):
    differentiable = ("values",)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        values, rows = arguments["values"], arguments["splits"].shape[0] - 1
        width = [arguments["width"]] if "width" in arguments else []
        return (shaped_like(values, (rows, *width, *values.shape[1:])),)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        return {"splits": arguments["splits"], "count": arguments["values"].shape[0]}


class _Sum(_OverRows):
    def run(self, arguments: Arguments) -> Any:
        return ragged_sum(**arguments)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return {"values": rows_of(gradient, _locate(**kept)[0])}


class _ToDense(_OverRows):
    def run(self, arguments: Arguments) -> Any:
        return ragged_to_dense(**arguments)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        (rows, columns), width = _locate(**kept), gradient.shape[1]
        places = (rows * width + columns).where((rows >= 0) & (columns < width), -1)
        return {"values": rows_of(gradient.flatten(0, 1), places)}


_ROWS = {"values": ARRAY, "splits": SPLITS}

PRIMITIVES = (
    _Sum("ragged_sum", {**_ROWS, "check": FLAG}, "out"),
    _ToDense("ragged_to_dense", {**_ROWS, "width": INTEGER, "fill": SCALAR, "check": FLAG}, "out"),
)
