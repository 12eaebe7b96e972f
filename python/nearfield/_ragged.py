"""Ragged arrays: flat values, and the splits that cut them into rows."""

from nearfield import _core
from nearfield._call import Array, Call, Splits
from nearfield._grouping import with_record_type
from nearfield._tracing import attach, tracer_of


def ragged_sum(values: Array, splits: Splits, *, check: bool = True) -> Array:
    """Sum each row `values[splits[i]:splits[i + 1]]`, with the same bits on every device.

    Reals are added with compensation, so the error does not grow with the length of a row. Under
    PyTorch the sum is differentiable to any order.

    Args:
        values: [P, ...]: floating-point, int32 or int64. 16-bit ones are summed in float32.
        splits: [R + 1], rising from 0 to at most P.
        check: Check the splits, and that sums of integers fit their dtype, for a wait each on a
            GPU. If false, splits are clamped to the values, and integers wrap around.

    Returns:
        [R, ...], in the dtype of the values. An empty row gives zero.
    """
    if tracer := tracer_of(values, splits):
        return tracer.call("ragged_sum", {"values": values, "splits": splits, "check": check})
    call = Call("ragged_sum", "values", values)
    rows = call.splits("splits", splits)
    sums = call.result(
        _core.ragged_sum(call.context, call.tensor("values", values), rows, bool(check))
    )
    if call.carries_gradient(values=values):
        return attach("ragged_sum", sums, values=values, splits=call.copy(rows))
    return sums


def ragged_to_dense(
    values: Array, splits: Splits, width: int, *, fill: complex = 0, check: bool = True
) -> Array:
    """Return the rows as [R, width, ...]. Long ones lose their ends, and short ones are filled.

    The values have any dtype. The rest is as in `ragged_sum`.
    """
    if tracer := tracer_of(values, splits):
        arguments = {
            "values": values,
            "splits": splits,
            "width": width,
            "fill": fill,
            "check": check,
        }
        return tracer.call("ragged_to_dense", arguments)
    call = Call("ragged_to_dense", "values", values)
    rows = call.splits("splits", splits)
    dense = call.result(
        _core.ragged_to_dense(
            call.context,
            call.tensor("values", values),
            rows,
            call.integer("width", width),
            call.fill(fill),
            bool(check),
        )
    )
    if call.carries_gradient(values=values):
        return attach("ragged_to_dense", dense, values=values, splits=call.copy(rows))
    return with_record_type(dense, values)
