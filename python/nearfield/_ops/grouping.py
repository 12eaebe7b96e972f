"""Reading features through the indices of a search.

Interpolating, spreading and the dot products are the three derivatives of one sum that is linear in
features, weights and values. So the derivatives of each are the other two.
"""

import math
from collections.abc import Sequence
from typing import Any

from nearfield._runtime.call import Array, with_record_type
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    Names,
    Op,
    Shaped,
    Shapes,
    compute_dtype,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer

__all__ = ["gather", "interpolate"]


def gather(features: Array, indices: Array, *, fill: complex = 0, check: bool = True) -> Array:
    """Return the rows of `features` that `indices` name.

    It is differentiable to any order, with the same bits on every run and device.

    Args:
        features: [N] or [N, C], of any dtype; or a dense batch, [B, N, C].
        indices: int32 or int64 of any shape, which gives [...] or [..., C]. For a dense batch
            [B, ...], local to each cloud, which gives [B, ..., C].
        fill: What -1 gives. It has to fit the dtype, and takes no gradient.
        check: Raise IndexError for an index below -1 or past the last row, for one wait on a GPU.
            If false, it counts as -1.
    """
    return _GATHER.dispatch(features=features, indices=indices, fill=fill, check=check)


def interpolate(features: Array, indices: Array, weights: Array, *, check: bool = True) -> Array:
    """Return `(gather(features, indices) * weights[..., None]).sum(-2)`, without the gathered rows.

    The sum runs in order along the last axis of `indices`, with compensation beyond 1,024 terms,
    and skips -1 whatever its weight. The result has the floating-point dtype of the features;
    16-bit ones are summed in float32. It is differentiable to any order in features
    and weights.

    Args:
        features: [N], [N, C] or [B, N, C], as in `gather`.
        indices: [..., k], or [B, ..., k] for a dense batch.
        weights: With the shape of the indices. They are used as given.
        check: As in `gather`.
    """
    return _INTERPOLATE.dispatch(features=features, indices=indices, weights=weights, check=check)


def spread(values: Array, indices: Array, weights: Array | None, shape: Sequence[int]) -> Array:
    """Add each row of values to the rows of zeros of this shape that it would be read from."""
    return SPREAD.dispatch(values=values, indices=indices, weights=weights, shape=shape)


def rows_of(table: Array, rows: Array) -> Array:
    """Of a table with any number of axes. Zeros for those out of range."""
    if table.ndim <= 2:  # PyTorch 2.13 cannot compile a reshape of a gradient of unknown length.
        return gather(table, rows, check=False)
    flat = gather(table.reshape(table.shape[0], math.prod(table.shape[1:])), rows, check=False)
    return flat.reshape(rows.shape[0], *table.shape[1:])


def _rows_like(features: Array, leading: Sequence[int]) -> Shapes:
    return [shaped_like(features, (*leading, *features.shape[1:][-1:]))]


class _Gather(Op[Array]):
    differentiable = ("features",)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Array:
        return with_record_type(results[0], arguments["features"])

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return _rows_like(arguments["features"], arguments["indices"].shape)

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {"indices": arguments["indices"], "shape": arguments["features"].shape}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return {"features": spread(gradient, kept["indices"], None, kept["shape"])}


class _Interpolate(Op[Array]):
    differentiable = ("features", "weights")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return _rows_like(arguments["features"], arguments["indices"].shape[:-1])

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        features, indices, found = kept["features"], kept["indices"], {}
        if "features" in wanted:
            found["features"] = spread(gradient, indices, kept["weights"], features.shape)
        if "weights" in wanted:
            found["weights"] = _DOT.dispatch(features=features, indices=indices, values=gradient)
        return found


class _Spread(Op[Array]):
    differentiable = ("values", "weights")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [shaped_like(arguments["values"], arguments["shape"])]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        weights = arguments["weights"]
        values = None if weights is None else arguments["values"]
        return {"values": values, "indices": arguments["indices"], "weights": weights}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        indices, weights, found = kept["indices"], kept["weights"], {}
        if weights is None:
            return {"values": gather(gradient, indices, check=False)}
        if "values" in wanted:
            found["values"] = interpolate(gradient, indices, weights, check=False)
        if "weights" in wanted:
            found["weights"] = _DOT.dispatch(
                features=gradient, indices=indices, values=kept["values"]
            )
        return found


class _Dot(Op[Array]):
    differentiable = ("features", "values")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [Shaped(tuple(arguments["indices"].shape), compute_dtype(arguments["features"]))]

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        features, indices, found = kept["features"], kept["indices"], {}
        if "features" in wanted:
            found["features"] = spread(kept["values"], indices, gradient, features.shape)
        if "values" in wanted:
            found["values"] = interpolate(features, indices, gradient, check=False)
        return found


_GATHER = _Gather("gather")
_INTERPOLATE = _Interpolate("interpolate")
SPREAD = _Spread("spread_rows")
_DOT = _Dot("dot_rows")
