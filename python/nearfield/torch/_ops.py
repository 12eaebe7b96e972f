"""Registers the primitives as `torch.ops.nearfield`, and sends traced calls to them."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from nearfield._primitives import PRIMITIVES
from nearfield._primitives.base import Primitive
from nearfield._primitives.dry_run import Placeholder, dry_run
from nearfield._primitives.tracer import Tracer
from nearfield.torch import _autograd, _indexing, _ragged, _voxels


class _TorchTracer(Tracer):
    framework = "PyTorch"

    def integer(self, label: str, value: Any) -> Any:
        # `operator.index` would fix a symbolic size at its present value.
        if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
            return value
        return super().integer(label, value)

    def is_number(self, value: Any) -> bool:
        return isinstance(value, (torch.SymInt, torch.SymFloat)) or super().is_number(value)

    def owns(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def constant(self, values: Any, dtype: str | None = None, like: Any = None) -> torch.Tensor:
        # Only `torch.tensor` leaves the sizes in a list symbolic.
        make = torch.tensor if isinstance(values, (list, tuple)) else torch.as_tensor
        made = make(values, dtype=getattr(torch, dtype) if dtype else None, device="cpu")
        return made if like is None else made.to(like.device)

    def detached(self, array: torch.Tensor) -> torch.Tensor:
        return array.detach()

    def copied(self, array: torch.Tensor) -> torch.Tensor:
        return array.clone()

    def bind(self, primitive: Primitive, flat: list[Any]) -> Any:
        if primitive.refused and torch.is_grad_enabled():
            primitive.refuse_gradients(_requiring_gradients(primitive, flat))
        return getattr(torch.ops.nearfield, primitive.name).default(*flat)


def _requiring_gradients(primitive: Primitive, flat: Sequence[Any]) -> list[str]:
    return [
        slot.parameter
        for slot, value in zip(primitive.slots, flat, strict=True)
        if isinstance(value, torch.Tensor) and value.requires_grad
    ]


def _schema(primitive: Primitive) -> str:
    parameters = ", ".join(f"{slot.type} {slot.name}" for slot in primitive.slots)
    results = ", ".join(re.sub(r"\w+", "Tensor", name) for name in primitive.returns)
    return f"({parameters}) -> {results if len(primitive.returns) == 1 else f'({results})'}"


def _concrete(value: Any, guess: int) -> Any:
    """Without symbols, and without telling the compiler that their values were looked at."""
    if isinstance(value, torch.Tensor):
        return Placeholder(_concrete(value.shape, guess), value.dtype)
    if isinstance(value, list | tuple):
        return [_concrete(item, guess) for item in value]
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return guess if value.node.hint is None else value.node.hint
    return value


def _check(primitive: Primitive, flat: Sequence[Any]) -> None:
    """Sizes that depend on the data are guessed. An error that follows the guess has to wait."""
    errors = []
    for guess in (2, 3):
        try:
            dry_run(primitive, _concrete(flat, guess))
        except (IndexError, TypeError, ValueError) as error:
            errors.append(error)
        else:
            return
    if str(errors[0]) == str(errors[1]):
        raise errors[0]


def _register(primitive: Primitive) -> None:
    schema = _schema(primitive)

    def kernel(*flat: Any) -> Any:
        return _autograd.run(primitive, primitive.restore(flat))

    def fake(*flat: Any) -> Any:
        _check(primitive, flat)
        results = tuple(
            None if x is None else flat[0].new_empty(x.shape, dtype=getattr(torch, x.dtype))
            for x in primitive.shapes(primitive.restore(flat), _new_size)
        )
        if schema.endswith("[]"):
            return list(results)
        return results[0] if len(results) == 1 else results or None

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        wanted = _requiring_gradients(primitive, inputs)
        _autograd.save(ctx, primitive, primitive.restore(inputs), output, wanted)

    def backward(ctx: Any, *gradients: Any) -> Any:
        found = _autograd.pull_back(ctx, primitive, gradients)
        # An argument that autograd has taken for a list of tensors needs a list of gradients.
        return tuple(
            [None] * len(needs) if isinstance(needs, list) else found.get(slot.name)
            for slot, needs in zip(primitive.slots, ctx.needs_input_grad, strict=True)
        )

    written = [slot.name for slot in primitive.slots if "!" in slot.type]
    op = torch.library.custom_op(
        f"nearfield::{primitive.name}", kernel, mutates_args=written, schema=schema
    )
    op.register_fake(fake)
    if primitive.differentiable:
        op.register_autograd(backward, setup_context=setup_context)


def _new_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


TRACER = _TorchTracer(
    (*PRIMITIVES, *_indexing.PRIMITIVES, *_ragged.PRIMITIVES, *_voxels.PRIMITIVES)
)

for _primitive in TRACER.primitives.values():
    _register(_primitive)
