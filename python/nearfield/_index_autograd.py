"""The derivatives of `index_get` under PyTorch. Getting and adding are each other's adjoints."""

from typing import Any

import numpy as np
import torch

from nearfield._indexing import index_get, index_set


def differentiable_get(x: torch.Tensor, items: list[Any], check: bool) -> torch.Tensor:
    # PyTorch notices if one of its own tensors changes before the backward pass, but no other.
    kept = (item.copy() if isinstance(item, np.ndarray) else item for item in items)
    return _Get.apply(x, check, *kept)  # type: ignore[no-any-return]


def _save_index(ctx: Any, items: tuple[Any, ...]) -> None:
    tensors = [item if isinstance(item, torch.Tensor) else None for item in items]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.others = [None if isinstance(item, torch.Tensor) else item for item in items]


def _saved_index(ctx: Any) -> list[Any]:
    pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
    return [other if tensor is None else tensor for tensor, other in pairs]


class _Get(torch.autograd.Function):
    @staticmethod
    def forward(x: torch.Tensor, check: bool, *items: Any) -> Any:
        return index_get(x.detach(), items, check=check)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.shape = inputs[0].shape
        _save_index(ctx, inputs[2:])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        items = _saved_index(ctx)
        total = _Add.apply(gradients[0], ctx.shape, *items)
        return total, None, *(None for _ in items)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return _Get.apply(tangents[0], False, *_saved_index(ctx))


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(values: torch.Tensor, shape: torch.Size, *items: Any) -> torch.Tensor:
        # A 16-bit sum would stop growing after a few hundred terms.
        wide = values.detach().to(torch.promote_types(values.dtype, torch.float32))
        total = wide.new_zeros(shape)
        index_set(total, items, wide, accumulate=True, check=False)
        return total.to(values.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.shape = inputs[1]
        _save_index(ctx, inputs[2:])

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        items = _saved_index(ctx)
        picked = _Get.apply(gradients[0], False, *items)
        return picked, None, *(None for _ in items)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        items = _saved_index(ctx)
        return _Add.apply(tangents[0], ctx.shape, *items)
