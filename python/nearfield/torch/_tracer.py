"""Decides which calls on PyTorch's tensors are traced, and where they then go."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch.compiler import is_dynamo_compiling

from nearfield._runtime.op import Op
from nearfield._runtime.tracing import Tracer
from nearfield.torch import _autograd, _copies


def requiring_gradients(op: Op[Any], flat: Sequence[Any]) -> list[str]:
    given = zip(op.slots, flat, strict=False)
    return [slot.parameter for slot, x in given if isinstance(x, torch.Tensor) and x.requires_grad]


class _Compiling(Tracer):
    """Sends calls to `torch.ops.nearfield`."""

    framework = "PyTorch"
    xp = torch
    records_writes = True

    differentiate = staticmethod(_autograd.differentiate)
    attach_copy = staticmethod(_copies.attach_copy)
    deep_copy = staticmethod(_copies.deep_copy)

    def tracer_for(self, kind: Any) -> Tracer | None:
        if (
            is_dynamo_compiling()
            or (_len_torch_dispatch_stack() and _has_tracing_mode())
            or (kind is not Tensor and kind.__torch_dispatch__ is not Tensor.__torch_dispatch__)
        ):
            return self
        return _TRANSFORMING if _are_functorch_transforms_active() else None

    def autocast(self, features: torch.Tensor, filters: Any, added: Any) -> Sequence[Any]:
        """In autocast's dtype. It leaves float64, and the op itself rounds float32 filters."""
        if not (
            torch._C._is_any_autocast_enabled()
            and torch.is_autocast_enabled(kind := features.device.type)
        ):
            return features, filters, added
        dtype = torch.get_autocast_dtype(kind)
        other = torch.float16 if dtype is torch.bfloat16 else torch.bfloat16

        def cast(x: Any, *dtypes: torch.dtype) -> Any:
            return x.to(dtype) if isinstance(x, torch.Tensor) and x.dtype in dtypes else x

        return (
            cast(features, torch.float32, other),
            cast(filters, other),
            cast(added, torch.float32, other),
        )

    def bind(self, op: Op[Any], flat: list[Any]) -> Any:
        if op.refused and torch.is_grad_enabled():
            op.refuse_gradients(requiring_gradients(op, flat))
        name = op.name
        if (at := op.scalar_slot) is not None:
            if isinstance(flat[at], float):
                name += "_real"
            elif isinstance(flat[at], bool):
                flat[at] = int(flat[at])
        found = getattr(torch.ops.nearfield, name).default(*flat)
        return (found,) if isinstance(found, torch.Tensor) else found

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

    def cast(self, array: torch.Tensor, dtype: str) -> Any:
        return array.to(getattr(torch, dtype))

    def moved(self, array: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
        return array.to(like.device)

    def arange(self, count: int, like: torch.Tensor) -> torch.Tensor:
        return torch.arange(count, device=like.device)

    def unknown_size(self, remedy: str) -> Any:
        return torch.library.get_ctx().new_dynamic_size()

    def may_be_one(self, length: Any) -> bool:
        return (isinstance(length, torch.SymInt) and length.node.hint is None) or bool(length == 1)

    def slice_length(self, length: Any, part: slice) -> Any:
        """Slicing a fake tensor instead can make a symbol for its offset, which no result has."""
        start, stop, step = part.start, part.stop, 1 if part.step is None else part.step
        if step < 0:
            # The same elements of the reversed axis are as many.
            start, stop = (None if end is None else -1 - end for end in (start, stop))
            step = -step

        def place(end: Any) -> Any:
            return torch.sym_max(end + length, 0) if end < 0 else torch.sym_min(end, length)

        span = (length if stop is None else place(stop)) - (0 if start is None else place(start))
        return (torch.sym_max(span, 0) + step - 1) // step


class _Transforming(_Compiling):
    """For `torch.func`, which cannot differentiate a registered op."""

    records_writes = False

    def bind(self, op: Op[Any], flat: list[Any]) -> Any:
        return _autograd.transform(op, op.restore(flat))

    def overwrite(self, label: str, array: torch.Tensor, values: torch.Tensor) -> None:
        array.copy_(values)


def _has_tracing_mode() -> bool:
    """Other modes, such as those of profilers and checkpoints, leave a call as it is."""
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY))


TRACER = _Compiling()
_TRANSFORMING = _Transforming()
