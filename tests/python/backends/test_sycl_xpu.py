"""PyTorch's XPU tensors, played by stand-ins on real SYCL queues."""

import ctypes
import shutil
import sys
import threading

import numpy as np
import pytest
from toolchain import needs_icpx, run

import nearfield as nf
from nearfield._runtime import arrays as frameworks

torch = pytest.importorskip("torch")
pytestmark = needs_icpx

# PyTorch's second XPU is sycl:0 here, and its capsules carry PyTorch's number.
XPU = torch.device("xpu", 1)
DL_ONE_API = 14


class DLTensorStart(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2))


def contents(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return DLTensorStart.from_address(address)


class XpuTensor:
    """As much of a `torch.Tensor` as nearfield touches."""

    device, layout, is_cpu, is_cuda, is_xpu = XPU, torch.strided, False, False, True
    is_neg = is_conj = staticmethod(lambda: False)

    def __init__(self, array):
        self.memory = nf.asarray(array, device="sycl:0")
        self.shape = self.memory.shape
        # Kept, since the end of a loan waits for the device.
        self.loan = self.memory.__dlpack__()
        self.address = contents(self.loan).data if self.memory.size else 0

    def data_ptr(self):
        return self.address

    def to_dlpack(self):
        """As PyTorch's, which orders nothing and waits for nothing."""
        capsule = np.empty(self.shape, self.memory.dtype).__dlpack__()
        contents(capsule).data = self.address
        contents(capsule).device[:] = DL_ONE_API, XPU.index
        return capsule

    def __dlpack_device__(self):
        return DL_ONE_API, 0


class Xpu:
    def __init__(self, library):
        self.library = ctypes.CDLL(library)
        self.library.make_queue.restype = ctypes.c_void_p
        self.library.is_idle.restype = ctypes.c_bool
        self.queue = ctypes.c_void_p(self.library.make_queue())
        self.allocated = []

    def empty(self, shape, *, dtype, device):
        assert device == XPU
        # Kept, in place of an allocator that reuses memory in the queue's order.
        self.allocated.append(XpuTensor(np.zeros(shape, str(dtype).removeprefix("torch."))))
        return self.allocated[-1]

    def produce_slowly(self, array):
        """Zeros, until `finish` lets the current queue write the array."""
        source, target = XpuTensor(array), XpuTensor(np.zeros_like(array))
        self.allocated += [source, target]
        addresses = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (target, source)]
        self.library.copy_when_released(self.queue, *addresses, ctypes.c_size_t(array.nbytes))
        return target

    def finish(self):
        assert not self.library.is_idle(self.queue), "something has waited for the producer"
        self.library.release()
        self.library.wait_for(self.queue)


@pytest.fixture
def xpu(queue_library, monkeypatch):
    from nearfield._frameworks import torch as adapter

    xpu = Xpu(queue_library)
    queues = {XPU.index: xpu.queue.value}
    monkeypatch.setattr(torch._C, "_xpu_getCurrentRawStream", queues.__getitem__, raising=False)
    monkeypatch.setattr(torch.xpu, "device_count", lambda: 2)
    monkeypatch.setattr(torch.xpu, "init", lambda: None)
    monkeypatch.setattr(torch, "empty", xpu.empty)
    monkeypatch.setattr(torch.Tensor, "data_ptr", XpuTensor.data_ptr)
    monkeypatch.setattr(adapter, "to_dlpack", XpuTensor.to_dlpack)
    monkeypatch.setattr(adapter.Torch, "needs_gradient", lambda *_: False)
    monkeypatch.setitem(frameworks.BY_TYPE, XpuTensor, adapter.FRAMEWORK)
    return xpu


def test_xpu_names_mean_the_device_of_their_queue(xpu):
    tensor = nf.asarray([1.0], device="xpu:1")
    nf.synchronize(XPU)

    assert tensor.device == nf.asarray([1.0]).to("xpu:1").device == "sycl:0"
    assert nf.device_info(XPU)["device"] == "sycl:0"
    with pytest.raises(RuntimeError, match="xpu:2 is not available: PyTorch finds 2 XPU"):
        nf.device_info("xpu:2")
    with pytest.raises(ValueError, match="got 'xpu:-1'"):
        nf.device_info("xpu:-1")


def test_work_follows_a_slow_producer_on_the_current_queue(xpu, rng):
    points = rng.random((500, 3), np.float32)

    found = nf.radius_search(xpu.produce_slowly(points), radius=0.2, capacity=100)
    xpu.finish()

    assert found.counts in xpu.allocated
    expected = nf.radius_search(points, radius=0.2).counts
    np.testing.assert_array_equal(found.counts.memory.numpy(), expected)


def test_a_tensor_made_from_an_xpu_tensor_follows_its_producer(xpu):
    shared = nf.from_dlpack(xpu.produce_slowly(np.arange(5)))
    copied = nf.from_dlpack(shared, copy=True)
    xpu.finish()

    assert copied.device == "sycl:0"
    np.testing.assert_array_equal(copied.numpy(), np.arange(5))


def test_an_import_is_given_back_only_after_the_work_on_it(xpu):
    source, producer = xpu.produce_slowly(np.arange(5)), threading.Timer(0.2, xpu.finish)
    producer.start()
    copied = nf.from_dlpack(source, copy=True)
    assert xpu.library.is_idle(xpu.queue)
    producer.join()
    np.testing.assert_array_equal(copied.numpy(), np.arange(5))


def test_empty_tensors_have_no_address_and_come_from_pytorch(xpu):
    found = nf.radius_search(XpuTensor(np.zeros((0, 3), np.float32)), radius=1)
    xpu.library.wait_for(xpu.queue)

    assert found.distances in xpu.allocated
    assert (found.distances.shape, found.distances.memory.dtype) == ((0,), "float32")
    assert found.splits.memory.numpy().tolist() == [0]


def test_a_queue_is_refused_while_two_runtimes_are_loaded(queue_library, tmp_path):
    """As with a PyTorch that was built with the next major version of oneAPI."""
    shutil.copy(queue_library, tmp_path / "libsycl.so.99")
    code = """
import ctypes, sys, nearfield._core
queues, _ = map(ctypes.CDLL, sys.argv[1:])
queues.make_queue.restype = ctypes.c_void_p
try:
    nearfield._core.device_of_queue(queues.make_queue())
except RuntimeError as error:
    print(error)
"""
    printed = run(sys.executable, "-c", code, queue_library, tmp_path / "libsycl.so.99")
    assert "two SYCL runtimes" in printed
    assert "libsycl.so.99" in printed
