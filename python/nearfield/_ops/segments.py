"""Reductions over groups of rows, which splits or ids name."""

from collections.abc import Sequence
from typing import Any, Literal

from nearfield._runtime.arrays import needs_gradient
from nearfield._runtime.call import Array, Splits, dtype_name
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    LayerOp,
    Names,
    Shaped,
    Shapes,
    compute_dtype,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer, tracer_of

__all__ = ["segment_expand", "segment_ranks", "segment_reduce", "segment_softmax"]


def segment_reduce(
    values: Array,
    reduce: Literal["sum", "mean", "prod", "min", "max", "logsumexp"] = "sum",
    *,
    splits: Splits | None = None,
    ids: Array | None = None,
    num_segments: int | None = None,
    is_sorted: bool = False,
    skip_nan: bool = False,
    return_positions: bool = False,
    check: bool = True,
) -> Any:
    """Reduce each column over the rows of each segment, deterministically.

    An empty segment gives 0, but 1 for "prod" and minus infinity for "logsumexp". All results but
    those of "logsumexp" have the same bits on every device. They are differentiable twice, and the
    whole gradient of a minimum or maximum goes to the row at its position.

    Args:
        values: [N, ...]: floating-point, int32 or int64. 16-bit ones are computed in float32. Sums
            and products of integers wrap around, and their mean rounds towards zero.
        splits: [S + 1], rising within 0 to N. Segment s is `values[splits[s]:splits[s + 1]]`.
        ids: [N], in place of the splits: the segment of each row, in any order.
        num_segments: S, for ids. By default their largest plus one, for a wait on a GPU.
        is_sorted: Says that the ids never fall, which saves sorting them.
        skip_nan: Pass over NaNs in a minimum or maximum. Otherwise a NaN is the result.
        return_positions: For a minimum or maximum, also return the lowest row that has each value,
            as int64, or -1 if there is none.
        check: Check the splits or ids, for a wait on a GPU. If false, a row whose id is out of
            range is in no segment, and splits or sorted ids that fall give unspecified values.

    Returns:
        [S, ...], in the dtype of the values.
    """
    may_learn = tracer_of(values) is not None or needs_gradient(values)
    out, positions, _ = _REDUCE.dispatch(
        values=values,
        reduce=reduce,
        splits=splits,
        ids=ids,
        num_segments=num_segments,
        is_sorted=is_sorted,
        check=check,
        skip_nan=skip_nan,
        return_positions=return_positions or (may_learn and reduce in ("min", "max")),
        return_counts=may_learn and reduce == "mean",
    )
    return (out, positions) if return_positions else out


def segment_softmax(
    values: Array,
    *,
    splits: Splits | None = None,
    ids: Array | None = None,
    num_segments: int | None = None,
    is_sorted: bool = False,
    log: bool = False,
    check: bool = True,
) -> Array:
    """Return the softmax of each column within each segment, or with `log` its logarithm.

    The result has the shape and the floating-point dtype of the values, and is 0 for rows in no
    segment. The other arguments are those of `segment_reduce`.
    """
    return _SOFTMAX.dispatch(
        values=values,
        splits=splits,
        ids=ids,
        num_segments=num_segments,
        is_sorted=is_sorted,
        check=check,
        log=log,
    )


def segment_expand(
    values: Array,
    *,
    splits: Splits | None = None,
    ids: Array | None = None,
    num_rows: int | None = None,
    is_sorted: bool = False,
    check: bool = True,
) -> Array:
    """Return [N, ...]: for each row, what `values`, [S, ...], has for its segment.

    Rows in no segment give 0. The other arguments are those of `segment_reduce`.

    Args:
        num_rows: N, for splits. By default the last of them, for a wait on a GPU.
    """
    return _EXPAND.dispatch(
        values=values,
        splits=splits,
        ids=ids,
        num_segments=None,
        is_sorted=is_sorted,
        check=check,
        num_rows=num_rows,
        positions=None,
    )


def segment_ranks(
    ids: Array, *, num_segments: int | None = None, is_sorted: bool = False, check: bool = True
) -> Array:
    """Return [N] int64: for each row, how many earlier rows have its id.

    The arguments are those of `segment_reduce`. Rows in no segment give -1.
    """
    return _RANKS.dispatch(ids=ids, num_segments=num_segments, is_sorted=is_sorted, check=check)


class _Groups:
    """The segments of a call that has passed its checks, for its gradient rule."""

    def __init__(self, kept: Arguments, num_rows: int, num_segments: int | None = None) -> None:
        self.num_rows = num_rows
        self.given = {name: kept[name] for name in ("splits", "ids", "is_sorted")}
        self.given |= {"num_segments": num_segments, "check": False}

    def reduce(self, values: Array, reduce: Any = "sum") -> Array:
        return segment_reduce(values, reduce, **self.given)

    def expand(self, values: Array, positions: Array | None = None) -> Array:
        return _EXPAND.dispatch(
            values=values, num_rows=self.num_rows, positions=positions, **self.given
        )

    def total(self, values: Array) -> Array:
        """For each row, the sum over its segment."""
        return self.expand(self.reduce(values))

    def softmax(self, values: Array) -> Array:
        return segment_softmax(values, **self.given)


def _product_of_others(xp: Any, groups: _Groups, values: Array) -> Array:
    """Zeros are set apart, since nothing can be divided by them."""
    is_zero = values == 0
    factors, zeros = xp.where(is_zero, 1, values), xp.where(is_zero, values, 0)
    own = xp.where(is_zero, 1, 0)
    others = groups.total(own) - own
    # One other zero is still a factor of the second derivative.
    of_zeros = xp.where(others == 0, 1, xp.where(others == 1, groups.total(zeros) - zeros, 0))
    return groups.expand(groups.reduce(factors, "prod")) / factors * of_zeros


class _Reduce(LayerOp[Any]):
    differentiable = ("values",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        values, splits, count = (arguments[x] for x in ("values", "splits", "num_segments"))
        if splits is not None:
            count = splits.shape[0] - 1
        elif count is None:
            count = tracer.unknown_size("segment_reduce: num_segments must be given")
        shape = count, *values.shape[1:]
        return (
            shaped_like(values, shape),
            Shaped(shape, "int64") if arguments["return_positions"] else None,
            Shaped((count,), "int64") if arguments["return_counts"] else None,
        )

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        kept = {name: arguments[name] for name in ("reduce", "splits", "ids", "is_sorted")}
        kept["values"] = arguments["values"] if kept["reduce"] in ("prod", "logsumexp") else None
        num_rows = arguments["values"].shape[0]
        return kept | {"num_rows": num_rows, "positions": results[1], "counts": results[2]}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        groups, reduce = _Groups(kept, kept["num_rows"], gradient.shape[0]), kept["reduce"]
        dtype, wide = dtype_name(gradient.dtype), compute_dtype(gradient)
        if reduce == "mean":
            counts = tracer.cast(tracer.xp.clip(kept["counts"], 1, None), wide)
            gradient = tracer.cast(gradient / counts.reshape(-1, *[1] * (gradient.ndim - 1)), dtype)
        found = groups.expand(gradient, kept["positions"])
        if reduce == "logsumexp":
            found = found * groups.softmax(kept["values"])
        if reduce == "prod":
            others = _product_of_others(tracer.xp, groups, tracer.cast(kept["values"], wide))
            found = tracer.cast(found * others, dtype)
        return {"values": found}


class _Softmax(LayerOp[Array]):
    differentiable: tuple[str, ...] = ("values",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [shaped_like(arguments["values"])]

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return {
            "values": _SOFTMAX_BACKWARD.dispatch(**{**kept, "check": False}, out_gradient=gradient)
        }


class _SoftmaxBackward(_Softmax):
    differentiable = ("out_gradient", "values")

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        values, first = kept["values"], kept["out_gradient"]
        groups = _Groups(kept, values.shape[0], kept["num_segments"])
        weights = groups.softmax(values)
        centred = gradient - groups.total(weights * gradient)
        if kept["log"]:
            is_inside = groups.total(weights) != 0
            return {
                "out_gradient": tracer.xp.where(is_inside, centred, 0),
                "values": -groups.total(first) * weights * centred,
            }
        both = centred * (first - groups.total(weights * first))
        return {
            "out_gradient": weights * centred,
            "values": weights * (both - groups.total(weights * both)),
        }


class _Expand(LayerOp[Array]):
    differentiable = ("values",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        values, ids, count = (arguments[x] for x in ("values", "ids", "num_rows"))
        if ids is not None:
            count = ids.shape[0]
        elif count is None:
            count = tracer.unknown_size("segment_expand: num_rows must be given")
        return [shaped_like(values, (count, *values.shape[1:]))]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {**arguments, "values": None, "num_segments": arguments["values"].shape[0]}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        groups, positions = (
            _Groups(kept, gradient.shape[0], kept["num_segments"]),
            kept["positions"],
        )
        if positions is not None:
            is_chosen = groups.expand(tracer.xp.ones_like(positions), positions) == 1
            gradient = tracer.xp.where(is_chosen, gradient, 0)
        return {"values": groups.reduce(gradient)}


class _Ranks(LayerOp[Array]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [Shaped(tuple(arguments["ids"].shape), "int64")]


_REDUCE = _Reduce("segment_reduce")
_SOFTMAX = _Softmax("segment_softmax")
_SOFTMAX_BACKWARD = _SoftmaxBackward("segment_softmax_backward")
_EXPAND = _Expand("segment_expand")
_RANKS = _Ranks("segment_ranks")
