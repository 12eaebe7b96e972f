"""PyTorch tensors: its current stream and its allocator."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from nearfield._frameworks import torch_version  # noqa: F401

# isort: split
from torch import _C
from torch._C import _is_tracing, _len_torch_dispatch_stack, _len_torch_function_stack
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from nearfield._frameworks import xpu
from nearfield._runtime import _core
from nearfield._runtime.arrays import Allocator, Framework, Place, Sizes
from nearfield._runtime.call import dtype_name


@functools.lru_cache(maxsize=256)
def _place(device: torch.device, stream: int) -> Place:
    is_cpu, is_cuda, index = device.type == "cpu", device.type == "cuda", device.index
    # As the code that `torch.compile` writes allocates, in under half of `torch.empty`'s time.
    direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{'cuda' if is_cuda else 'cpu'}")

    def make(shape: Sizes, strides: Sizes, dtype: torch.dtype) -> Any:
        if is_cuda and torch._C._cuda_getDevice() == index:
            return direct(shape, strides, dtype)
        return torch.empty(shape, dtype=dtype, device=device)

    def means_full(error: BaseException) -> bool:
        # The CPU allocator has no exception type of its own.
        return isinstance(error, RuntimeError if is_cpu else torch.OutOfMemoryError)

    is_always_current = is_cpu or (is_cuda and torch.cuda.device_count() == 1)
    allocator = Allocator(
        direct if is_always_current else make,
        vars(torch).__getitem__,
        torch.Tensor.data_ptr,
        means_full,
    )
    if device.type == "xpu":
        name = _core.device_of_queue(stream)
    else:
        name = "cpu" if device.type == "cpu" else str(device)
    return Place(_core.Context(name, stream, allocator), name, stream, FRAMEWORK)


@functools.lru_cache(maxsize=256)
def _cuda_place(index: int, stream: int) -> Place:
    """Making and hashing a `torch.device` would cost every call a microsecond."""
    return _place(torch.device("cuda", index), stream)


def refuse_recording() -> None:
    """A tracer that has missed a call would store its results as constants, or as empty memory."""
    if _is_tracing():
        raise ValueError(
            "torch.jit.trace cannot record this call, nor can torch.onnx.export without dynamo; "
            "use torch.export or torch.compile"
        )
    if (_len_torch_dispatch_stack() or _len_torch_function_stack()) and _has_proxy_mode():
        raise ValueError("PyTorch cannot trace this call; make it outside the traced function")


def _has_proxy_mode() -> bool:
    key = _C._TorchDispatchModeKey.PROXY
    return bool(_C._get_dispatch_mode(key) or torch._ops._get_dispatch_mode_pre_dispatch(key))  # type: ignore[no-untyped-call]


def lend(tensors: Iterable[torch.Tensor], home: Place | None, place: Place) -> None:
    """Makes the current stream wait for the tensors, and their memory wait for that stream."""
    if home is not None:
        home.context.order_before(place.stream)
    for tensor in tensors:
        tensor.record_stream(torch.get_device_module(tensor.device).current_stream(tensor.device))


class _HomeStream:
    def __init__(self, place: Place) -> None:
        self._place, self._graph = place, place.context.capture_id()
        self._streams = {place.stream}

    def lend(self, array: torch.Tensor) -> None:
        place = FRAMEWORK.place(array)
        # A capture starts on an idle device, and may wait for nothing outside it.
        if place.stream not in self._streams and place.context.capture_id() == self._graph:
            lend([array], self._place, place)
            self._streams.add(place.stream)


class Torch(Framework):
    takes_results = True
    if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):  # from PyTorch 2.10 on
        exchange = _core.Exchange(
            torch.Tensor.__dlpack_c_exchange_api__,
            (torch.Tensor, torch.nn.Parameter),
            (torch.Tensor.is_neg, torch.Tensor.is_conj),
        )

    def place(self, array: torch.Tensor) -> Place:
        refuse_recording()
        if array.is_cpu:
            return _CPU
        if array.is_cuda:  # The raw stream is what Triton and torch.compile ask for too.
            index = array.get_device()
            return _cuda_place(index, _C._cuda_getCurrentRawStream(index))
        device = array.device
        return _place(device, xpu.current_queue(device.index) if device.type == "xpu" else 0)

    def usual_context(self, array: torch.Tensor, is_layer: bool) -> _core.Context | None:
        if _is_tracing() or _len_torch_dispatch_stack() or _len_torch_function_stack():
            return None
        if array.is_cuda:
            index = array.get_device()
            return _cuda_place(index, _C._cuda_getCurrentRawStream(index))[0]
        return (_CPU_TEAM if is_layer else _CPU.context) if array.is_cpu else None

    def take(self, array: torch.Tensor, place: Place) -> _core.Tensor:
        if array.layout is not torch.strided:
            raise TypeError(f"expected a dense tensor, got layout {array.layout}")
        if array.is_neg() or array.is_conj():
            array = array.resolve_neg().resolve_conj()
        if place.framework is not self:
            refuse_recording()
            if array.is_cuda:
                with torch.cuda.device(array.device):  # `__dlpack__` takes only the current one
                    return super().take(array.detach(), place)
        tensor = _core.from_capsule(to_dlpack(array))
        if array.is_xpu:
            # `__dlpack__` takes no queue to order work on, and its device id is not to be trusted.
            own = self.place(array)
            tensor = _core.relabel(tensor, own.device)
            if own.stream != place.stream and place.device.startswith("sycl"):
                own.context.order_before(place.stream)
        return tensor

    def dtype(self, array: torch.Tensor, place: Place) -> str:
        return str(dtype_name(array.dtype))

    def outlasts_work(self, array: torch.Tensor, place: Place) -> bool:
        return self.place(array).stream == place.stream

    def give(self, result: Any, like: Any, place: Place) -> Any:
        return result

    def begin_write(self, array: torch.Tensor) -> torch.Tensor:
        return array.resolve_neg().resolve_conj() if array.is_neg() or array.is_conj() else array

    def end_write(self, array: torch.Tensor, written: torch.Tensor, place: Place) -> None:
        if written is not array:
            array.copy_(written)
        elif not array.is_inference():
            # So that autograd notices if it had saved the old values.
            torch.autograd.graph.increment_version(array)

    def on_own_threads(self, place: Place) -> _core.Context:
        return _CPU_TEAM if place is _CPU else place.context

    def home_stream(self, array: torch.Tensor) -> _HomeStream | None:
        return None if array.is_cpu else _HomeStream(self.place(array))

    def needs_copy(self, array: torch.Tensor) -> bool:
        # DLPack would export the memory without these lazy flags.
        return array.is_neg() or array.is_conj()

    def needs_gradient(self, array: torch.Tensor) -> bool:
        return (array.requires_grad and torch.is_grad_enabled()) or self.has_tangent(array)

    def has_tangent(self, array: torch.Tensor) -> bool:
        if forward_ad._current_level < 0:  # which spares nearly every call a microsecond
            return False
        return forward_ad.unpack_dual(array).tangent is not None  # type: ignore[no-untyped-call]


def _was_forked() -> bool:
    """Whether OpenMP may count on threads that this process lacks. The library sees later forks."""
    fork_without_exec = 0x40  # PF_FORKNOEXEC
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return True
    return bool(int(flags) & fork_without_exec)


FRAMEWORK = Torch()
_CPU = _place(torch.device("cpu"), 0)
_CPU_TEAM = _CPU.context if _was_forked() else _CPU.context.on_openmp_threads_of(torch._C.__file__)
