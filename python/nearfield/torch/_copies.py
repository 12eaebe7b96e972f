"""Copies that pass their gradient on to the tensor that they were made from."""

import copy
from typing import Any

import torch


def attach_copy(points: torch.Tensor, own: torch.Tensor) -> Any:
    """Make a copy of the points pass its gradient on to them."""
    return _Copy.apply(points, [own])


def deep_copy(own: torch.Tensor, memo: dict[int, Any]) -> Any:
    """Of a tensor that may be a copy of a leaf. Its gradient goes to the deep copy of that leaf."""
    sources = [] if own.grad_fn is None else own.grad_fn.next_functions
    leaf = getattr(sources[0][0], "variable", None) if sources else None
    if leaf is None or own.grad_fn.name() not in ("CloneBackward0", "_CopyBackward"):  # type: ignore[union-attr]
        return copy.deepcopy(own, memo)  # PyTorch refuses the results of a computation.
    with torch.enable_grad():
        return attach_copy(copy.deepcopy(leaf, memo), own.detach())


class _Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: torch.Tensor, own: list[torch.Tensor]) -> torch.Tensor:
        return own[0].detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0], None
