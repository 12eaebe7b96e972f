"""The two ways in which a call goes to a framework, and not straight to the library."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfield import _core

if TYPE_CHECKING:
    from nearfield._primitives.tracer import Tracer

_NEVER_TRACED = frozenset({np.ndarray, float, int, list, tuple, _core.Tensor})


def tracer_of(*arrays: Any) -> "Tracer | None":
    """What records a call with these arguments, or None if it can simply run.

    Every call pays for this, and `torch.compile` has to be able to follow it. So it keeps no state,
    and a framework is imported by a statement, once one of its arrays has been seen.
    """
    for array in arrays:
        if array is None or (kind := type(array)) in _NEVER_TRACED:
            continue
        if hasattr(kind, "__torch_dispatch__"):
            import torch

            if (
                torch.compiler.is_dynamo_compiling()
                or (torch._C._len_torch_dispatch_stack() and _has_tracing_mode(torch._C))
                or kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
            ):
                from nearfield.torch._ops import TRACER as TORCH

                return TORCH
            return None
        if kind.__module__.startswith("jax"):
            import jax

            if isinstance(array, jax.core.Tracer):
                from nearfield.jax._tracer import TRACER as JAX

                return JAX
    return None


def _has_tracing_mode(torch_c: Any) -> bool:
    """Other modes, such as those of profilers and checkpoints, leave a call as it is."""
    keys = torch_c._TorchDispatchModeKey
    return any(torch_c._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY))


def differentiate(op: str, /, **arguments: Any) -> Any:
    """Run an op at once, on PyTorch tensors of which some require a gradient."""
    return _autograd()(op, arguments, None)


def attach(op: str, result: Any, /, **arguments: Any) -> Any:
    """Give its gradient to the result of an op that has run. `arguments` are those it needs."""
    return _autograd()(op, arguments, result)


def pair_gradients() -> ModuleType:
    """What gives PyTorch's gradients to distances, pair vectors and the points of an index."""
    return importlib.import_module("nearfield.torch._pair_autograd")


def voxel_gradients() -> ModuleType:
    """What gives them to pooled values."""
    return importlib.import_module("nearfield.torch._voxels")


@functools.cache
def _autograd() -> Callable[[str, dict[str, Any], Any], Any]:
    from nearfield.torch import _autograd, _ops

    primitives = _ops.TRACER.primitives
    return lambda op, arguments, result: _autograd.attach(primitives[op], arguments, result)
