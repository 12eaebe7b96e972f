"""nearfield/torch.h, compiled against the libtorch of the running PyTorch."""

import sys

import pytest
from toolchain import build_library, needs_icpx, run, torch_flags

pytestmark = pytest.mark.unsanitized

torch = pytest.importorskip("torch")

NUM_CHECKS = 7


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    return build_library("torch/bridge.cpp", tmp_path_factory.mktemp("bridge"), *torch_flags())


def call(bridge, code, *libraries):
    """In a process of its own, since the libraries may change PyTorch for good."""
    load = "bridge = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[1:]][-1]"
    script = f"import ctypes, sys, torch\n{load}\n{code}"
    return run(sys.executable, "-c", script, *libraries, bridge).splitlines()


def assert_all_pass(lines):
    assert [line.split()[0] for line in lines] == ["ok"] * NUM_CHECKS, "\n".join(lines)


@pytest.mark.parametrize("name", ["cpu", "cuda:0", "xpu:0"])
def test_tensors_cross_without_a_copy(bridge, name):
    if not torch.get_device_module(name).is_available():
        pytest.skip(f"PyTorch has no {name}")
    assert_all_pass(call(bridge, f"bridge.run_checks({name.encode()})"))


@needs_icpx
@pytest.mark.skipif(torch.version.xpu is not None, reason="this PyTorch has real XPUs")
def test_xpu_tensors_cross_on_a_stand_in(bridge, queue_library, tmp_path):
    stand_in = build_library("torch/xpu_stand_in.cpp", tmp_path, *torch_flags())
    code = "bridge.run_checks(b'xpu:0'); print(bridge.index_of(b'xpu:1'))"

    *lines, index = call(bridge, code, queue_library, stand_in)

    assert_all_pass(lines)
    assert index == "0"
