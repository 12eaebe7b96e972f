"""Ragged arrays: flat values, and the splits that cut them into rows.

In each op, a value reaches at most one row of the result. So its gradient is a gather.
"""

from collections.abc import Sequence
from typing import Any

from nearfield._ops.grouping import rows_of
from nearfield._runtime.call import Array, Splits, with_record_type
from nearfield._runtime.op import Arguments, Gradients, Names, Op, Shapes, shaped_like
from nearfield._runtime.tracing import Tracer

__all__ = ["ragged_sum", "ragged_to_dense"]


def ragged_sum(values: Array, splits: Splits, *, check: bool = True) -> Array:
    """Sum each row `values[splits[i]:splits[i + 1]]`, with the same bits on every device.

    Reals are added with compensation, so the error does not grow with the length of a row. The
    sum is differentiable to any order.

    Args:
        values: [P, ...]: floating-point, int32 or int64. 16-bit ones are summed in float32.
        splits: [R + 1], rising from 0 to at most P.
        check: Check the splits, and that sums of integers fit their dtype, for a wait each on a
            GPU. If false, splits are clamped to the values, and integers wrap around.

    Returns:
        [R, ...], in the dtype of the values. An empty row gives zero.
    """
    return _SUM.dispatch(values=values, splits=splits, check=check)


def ragged_to_dense(
    values: Array, splits: Splits, width: int, *, fill: complex = 0, check: bool = True
) -> Array:
    """Return the rows as [R, width, ...]. Long ones lose their ends, and short ones are filled.

    The values have any dtype. The rest is as in `ragged_sum`.
    """
    return _TO_DENSE.dispatch(values=values, splits=splits, width=width, fill=fill, check=check)


def _locate(tracer: Tracer, splits: Array, count: int) -> tuple[Array, Array]:
    """The row of each value, which is out of range past the last, and its place in that row."""
    numbers = tracer.arange(count, splits)
    # Adding zero packs the splits, which PyTorch would warn of doing itself.
    rows = tracer.xp.searchsorted(tracer.cast(splits, "int64") + 0, numbers, side="right") - 1
    return rows, numbers - splits[rows]


class _OverRows(Op[Array]):
    differentiable = ("values",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        values, rows = arguments["values"], arguments["splits"].shape[0] - 1
        width = [arguments["width"]] if "width" in arguments else []
        return [shaped_like(values, (rows, *width, *values.shape[1:]))]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {"splits": arguments["splits"], "count": arguments["values"].shape[0]}


class _Sum(_OverRows):
    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return {"values": rows_of(gradient, _locate(tracer, **kept)[0])}


class _ToDense(_OverRows):
    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Array:
        return with_record_type(results[0], arguments["values"])

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        (rows, columns), (height, width, *rest) = _locate(tracer, **kept), gradient.shape
        places = tracer.xp.where((rows >= 0) & (columns < width), rows * width + columns, -1)
        return {"values": rows_of(gradient.reshape(height * width, *rest), places)}


_SUM = _Sum("ragged_sum")
_TO_DENSE = _ToDense("ragged_to_dense")
