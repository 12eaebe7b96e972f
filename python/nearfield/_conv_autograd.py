"""The derivatives of the four convolutions under PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from nearfield._conv_call import DIFFERENTIABLE, needs_gradient, run_backward, run_forward


def differentiable_convolve(op: str, arguments: Mapping[str, Any], reason: str) -> torch.Tensor:
    """`reason` names an argument that requires a gradient."""
    if not isinstance(arguments["features"], torch.Tensor):
        raise TypeError(
            f"{op}: features must be a PyTorch tensor, since {reason} requires a gradient, "
            f"got {type(arguments['features']).__name__}"
        )
    tensors, others = {}, {}
    for name, value in arguments.items():
        if name not in DIFFERENTIABLE and needs_gradient(value):
            raise NotImplementedError(
                f"{op}: {name} requires a gradient, which this op does not give; detach it"
            )
        if isinstance(value, torch.Tensor):
            tensors[name] = value
        else:
            # PyTorch notices if one of its own tensors changes before the backward pass.
            others[name] = value.copy() if isinstance(value, np.ndarray | list) else value
    return _Convolve.apply(op, others, tuple(tensors), *tensors.values())  # type: ignore[no-any-return]


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(op: str, others: dict[str, Any], names: tuple[str, ...], *tensors: Any) -> Any:
        return run_forward(op, others | dict(zip(names, tensors, strict=True)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.op, ctx.others, ctx.names = inputs[:3]
        ctx.save_for_backward(*inputs[3:])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        needs = zip(ctx.names, ctx.needs_input_grad[3:], strict=True)
        wanted = tuple(name for name, needed in needs if needed and name in DIFFERENTIABLE)
        call = ctx.op, ctx.others, ctx.names, wanted
        found = _Gradients.apply(call, gradients[0], *ctx.saved_tensors)
        by_name = dict(zip(wanted, found, strict=True))
        return None, None, None, *(by_name.get(name) for name in ctx.names)


class _Gradients(torch.autograd.Function):
    """A function of its own, so that a second derivative is an error and never silently zero."""

    @staticmethod
    def forward(call: tuple[Any, ...], out_gradient: torch.Tensor, *tensors: Any) -> Any:
        op, others, names, wanted = call
        arguments = others | dict(zip(names, tensors, strict=True)) | {"check": False}
        return tuple(run_backward(op, arguments, out_gradient, wanted).values())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.op = inputs[0][0]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise NotImplementedError(f"{ctx.op}: there are no second derivatives")
