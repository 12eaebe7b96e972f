"""Which SYCL device is which of PyTorch's XPUs.

PyTorch counts only some of the SYCL devices, and its DLPack ids follow now one order and now the
other. So the answer always comes from a queue of that XPU.
"""

import re

from nearfield._runtime import _core


def current_queue(index: int) -> int:
    """The address of the `sycl::queue` behind `torch.xpu.current_stream(index)`."""
    import torch

    return torch._C._xpu_getCurrentRawStream(index)


def sycl_name(name: str) -> str:
    """The "sycl:M" for "xpu:N". A missing index means 0."""
    parts = re.fullmatch(r"xpu(?::([0-9]+))?", name)
    if parts is None:
        raise ValueError(f"device must be 'xpu:N' or one of nearfield.devices(), got {name!r}")
    try:
        import torch
    except ImportError:
        raise RuntimeError(f"{name} is not available: PyTorch is not installed") from None
    index, count = int(parts[1] or 0), torch.xpu.device_count()
    if index >= count:
        raise RuntimeError(f"{name} is not available: PyTorch finds {count} XPU device(s)")
    torch.xpu.init()
    return _core.device_of_queue(current_queue(index))
