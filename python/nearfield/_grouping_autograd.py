"""The derivatives of `gather` and `interpolate` under PyTorch.

Interpolating, spreading and the dot products are the three derivatives of one sum that is linear in
features, weights and values. So the derivatives of each are the other two.
"""

from collections.abc import Sequence
from typing import Any

import torch

from nearfield import _core
from nearfield._call import Call
from nearfield._grouping import gather, interpolate


def differentiable_gather(
    features: torch.Tensor, indices: torch.Tensor, fill: complex, check: bool
) -> Any:
    return _Gather.apply(features, indices, fill, check)


def differentiable_interpolate(
    features: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor, check: bool
) -> Any:
    return _Interpolate.apply(features, indices, weights, check)


def spread(
    values: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor | None, shape: Sequence[int]
) -> Any:
    """Add each row of values to the rows of zeros of this shape that it would be read from."""
    return _Spread.apply(values, indices, weights, shape)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Any, indices: Any, fill: complex, check: bool) -> Any:
        ctx.save_for_backward(indices)
        ctx.shape = features.shape
        return gather(features.detach(), indices, fill=fill, check=check)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        (indices,) = ctx.saved_tensors
        return spread(gradients[0], indices, None, ctx.shape), None, None, None


class _Interpolate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Any, indices: Any, weights: Any, check: bool) -> Any:
        ctx.save_for_backward(features, indices, weights)
        return interpolate(features.detach(), indices, weights.detach(), check=check)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        features, indices, weights = ctx.saved_tensors
        for_features, _, for_weights, _ = ctx.needs_input_grad
        return (
            spread(gradients[0], indices, weights, features.shape) if for_features else None,
            None,
            _Dot.apply(features, indices, gradients[0]) if for_weights else None,
            None,
        )


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Any, indices: Any, weights: Any, shape: Sequence[int]) -> Any:
        ctx.save_for_backward(None if weights is None else values, indices, weights)
        call = Call("gather", "gradient", values)
        arrays = (call.optional("gradient", array) for array in (values, indices, weights))
        return _core.spread_rows(call.context, *arrays, list(shape))

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        values, indices, weights = ctx.saved_tensors
        if weights is None:
            return gather(gradients[0], indices, check=False), None, None, None
        for_values, _, for_weights, _ = ctx.needs_input_grad
        return (
            interpolate(gradients[0], indices, weights, check=False) if for_values else None,
            None,
            _Dot.apply(gradients[0], indices, values) if for_weights else None,
            None,
        )


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Any, indices: Any, values: Any) -> Any:
        ctx.save_for_backward(features, indices, values)
        call = Call("interpolate", "features", features)
        arrays = (call.tensor("gradient", array) for array in (features, indices, values))
        return _core.dot_rows(call.context, *arrays)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        features, indices, values = ctx.saved_tensors
        for_features, _, for_values = ctx.needs_input_grad
        return (
            spread(values, indices, gradients[0], features.shape) if for_features else None,
            None,
            interpolate(features, indices, gradients[0], check=False) if for_values else None,
        )
