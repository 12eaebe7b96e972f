"""Ways to make an `nf.Tensor`."""

from typing import Any

import numpy as np

from nearfield._runtime import _core
from nearfield._runtime.arrays import default_place, device_of, framework_of
from nearfield._runtime.call import Array


def from_dlpack(x: Array, /, *, device: Any = None, copy: bool | None = None) -> _core.Tensor:
    """Share the memory of an object with `__dlpack__`, or of an unused DLPack capsule.

    It is copied if `copy` is true, if `device` is another one, or if DLPack cannot describe it, as
    with big-endian numbers. With `copy=False`, the last two raise BufferError. The result carries
    no gradient, so a tensor that requires one is refused. On a GPU it keeps the memory until the
    work that is queued on it has finished, so dropping it may wait.
    """
    framework = framework_of(x)
    if framework is not None:
        if framework.needs_gradient(x):
            raise BufferError("from_dlpack: x requires a gradient, which would be lost; detach it")
        if copy is False and framework.needs_copy(x):
            raise BufferError("from_dlpack: DLPack cannot describe x without a copy")
        tensor = framework.take(x, default_place(device_of(x)))
    elif type(x).__name__ == "PyCapsule":
        tensor = _core.from_capsule(x)
    else:
        raise TypeError(f"from_dlpack: x must have __dlpack__, got {type(x).__name__}")
    if not isinstance(x, _core.Tensor):
        tensor = _core.hold_for_default_stream(tensor)

    target = tensor.device if device is None else _core.device_name(str(device))
    if target != tensor.device:
        if copy is False:
            raise BufferError(f"from_dlpack: going from {tensor.device} to {target} needs a copy")
        return tensor.to(target)
    if copy:
        copied: _core.Tensor = _core.copy(default_place(target).context, tensor)
        return copied
    return tensor


def asarray(x: Any, /, device: Any = None) -> _core.Tensor:
    """An array, or whatever `numpy.asarray` takes, as a tensor on `device`.

    The memory is shared where `from_dlpack` shares it.
    """
    if framework_of(x) is None:
        x = np.asarray(x)
        if x.dtype.kind not in "biufcV":
            raise TypeError(f"asarray: x must hold numbers, got dtype {x.dtype}")
    return from_dlpack(x, device=device)
