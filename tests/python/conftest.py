import os
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from toolchain import WHOLE_GRAPHS, build_library, needs_cuda, sycl_flags

import nearfield as nf
from nearfield import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The Open3D stand-in would find the user's checkout there.
os.environ.pop("OPEN3D_ML_ROOT", None)
# Later versions turn this on themselves with `fullgraph`.
if WHOLE_GRAPHS and torch.__version__ < "2.9":
    torch._dynamo.config.capture_dynamic_output_shape_ops = True


@dataclass(frozen=True)
class Device:
    name: str
    kernels: str

    def put(self, array):
        """NumPy arrays go to the device. Anything else stays as it is."""
        if self.name == "cpu" or not isinstance(array, np.ndarray):
            return array
        return nf.asarray(array, device=self.name)

    def put_all(self, arguments):
        return {name: self.put(value) for name, value in arguments.items()}

    @staticmethod
    def get(array):
        return array.numpy() if isinstance(array, nf.Tensor) else array


def _devices(sets_each=None):
    for name in nf.devices():
        for kernels in _core.kernel_sets(name)[:sets_each]:
            yield pytest.param(Device(name, kernels), id=f"{name}-{kernels}")
    for backend, status in nf.build_info()["backends"].items():
        if status != "ok":
            skip = pytest.mark.skip(reason=f"{backend.upper()}: {status}")
            yield pytest.param(None, id=backend, marks=skip)


@pytest.fixture(params=list(_devices()))
def device(request):
    """Every device, with each kernel set that it can run."""
    name = request.param.name
    _core.use_kernels(name, request.param.kernels)
    yield request.param
    _core.use_kernels(name, _core.kernel_sets(name)[0])


@pytest.fixture(params=list(_devices(1)))
def any_device(request):
    """Every device once, for the ops that have no tuned kernels."""
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_cuda)])
def torch_device(request):
    return torch.device(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def shared():
    """The folder of real files and golden values beside the checkout."""
    folder = Path(__file__).resolve().parents[3] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def queue_library(tmp_path_factory):
    """Makes SYCL queues, for the tests that stand in for PyTorch's XPU build."""
    return build_library("torch/queues.cpp", tmp_path_factory.mktemp("queues"), *sycl_flags())
