"""Registers every op as one of `torch.ops.nearfield`, and PyTorch with the runtime."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from nearfield._runtime import plugins
from nearfield._runtime.arrays import Placeholder
from nearfield._runtime.call import dtype_name
from nearfield._runtime.op import OPS, Op
from nearfield.torch import _autograd
from nearfield.torch._tracer import TRACER, requiring_gradients

#: By their names in `torch.ops.nearfield`.
REGISTERED: dict[str, Op[Any]] = {}


def _schema(op: Op[Any], scalar: str) -> str:
    parameters = ", ".join(f"{slot.type} {slot.name}{'=None' * slot.is_added}" for slot in op.slots)
    results = ", ".join(re.sub(r"\w+", "Tensor", name) for name in op.returns)
    parameters = parameters.replace("Scalar", scalar)
    return f"({parameters}) -> {results if len(op.returns) == 1 else f'({results})'}"


def _concrete(value: Any, guess: int) -> Any:
    """Without symbols, and without telling the compiler that their values were looked at."""
    if isinstance(value, torch.Tensor):
        return Placeholder(_concrete(value.shape, guess), dtype_name(value.dtype))
    if isinstance(value, list | tuple):
        return [_concrete(item, guess) for item in value]
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return guess if value.node.hint is None else value.node.hint
    return value


def _check(op: Op[Any], flat: Sequence[Any]) -> None:
    """Sizes that depend on the data are guessed. An error that follows the guess has to wait."""
    errors = []
    for guess in (2, 3):  # Sizes 0 and 1 would pass checks that others fail.
        try:
            op.dry_run(_concrete(flat, guess))
        except (IndexError, TypeError, ValueError) as error:
            # A traceback would put the tensors in a cycle, which up to PyTorch 2.8 damages them.
            errors.append(error.with_traceback(None))
        else:
            return
    if str(errors[0]) == str(errors[1]):
        raise errors[0]


def _register(name: str, op: Op[Any], scalar: str) -> None:
    schema = _schema(op, scalar)

    def as_returned(results: Sequence[Any]) -> Any:
        if schema.endswith("[]"):
            return list(results)
        return results[0] if len(results) == 1 else tuple(results) or None

    def kernel(*flat: Any) -> Any:
        return as_returned(_autograd.run(op, op.restore(flat)))

    def fake(*flat: Any) -> Any:
        _check(op, flat)
        shapes = op.shapes(TRACER, op.restore(flat))
        return as_returned(
            [x and flat[0].new_empty(x.shape, dtype=getattr(torch, x.dtype)) for x in shapes]
        )

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        results = (output,) if isinstance(output, torch.Tensor) else output
        op.refuse_gradients(wanted := requiring_gradients(op, inputs))
        _autograd.save(ctx, op, op.restore(inputs), results, wanted)

    def backward(ctx: Any, *gradients: Any) -> Any:
        found = _autograd.pull_back(ctx, op, gradients)
        # An argument that autograd has taken for a list of tensors needs a list of gradients.
        return tuple(
            [None] * len(needs) if isinstance(needs, list) else found.get(slot.name)
            for slot, needs in zip(op.slots, ctx.needs_input_grad, strict=False)
        )

    written = [slot.name for slot in op.slots if "!" in slot.type]
    custom = torch.library.custom_op(
        f"nearfield::{name}", kernel, mutates_args=written, schema=schema
    )
    custom.register_fake(fake)
    REGISTERED[name] = op
    if op.differentiable:
        custom.register_autograd(backward, setup_context=setup_context)


for _op in OPS.values():
    _register(_op.name, _op, "Scalar")
    # PyTorch's stable C interface passes no Scalar, so a float needs an op that is typed for it.
    if _op.scalar_slot is not None:
        _register(f"{_op.name}_real", _op, "float")
plugins.register("torch", TRACER)
