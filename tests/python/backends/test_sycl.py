"""What only the SYCL back end needs; the tests of the ops run on it through `device`."""

import os
import re
import sys

import numpy as np
import pytest
from toolchain import PACKAGE, needs_sycl, run

import nearfield as nf
from scripts.spirv import FLOAT64, INT64_ATOMICS, demangled, modules_of

DL_ONE_API = 14
PLUGIN = PACKAGE / "lib/libnearfield_sycl.so"


@pytest.mark.skipif("NEARFIELD_REQUIRE_SYCL" not in os.environ, reason="SYCL is optional here")
def test_the_device_is_there():
    assert nf.build_info()["backends"]["sycl"] == "ok"
    assert "sycl:0" in nf.devices()


@needs_sycl
def test_dlpack_names_the_device_one_api():
    tensor = nf.asarray(np.arange(6).reshape(2, 3), device="sycl:0")

    shared = nf.from_dlpack(tensor.__dlpack__(stream=object(), max_version=(1, 0)))

    assert tensor.__dlpack_device__() == (DL_ONE_API, 0)
    assert shared.device == "sycl:0"
    np.testing.assert_array_equal(shared.numpy(), [[0, 1, 2], [3, 4, 5]])


@needs_sycl
def test_a_producer_with_a_queue_of_its_own_is_waited_for():
    calls = []

    class Queue:
        def wait(self):
            calls.append("wait")

    class DpnpArray:
        sycl_queue = Queue()

        def __dlpack_device__(self):
            return DL_ONE_API, 0

        def __dlpack__(self, *, stream, max_version):
            calls.append(stream)
            return nf.asarray([1.0], device="sycl:0").__dlpack__(max_version=max_version)

    assert nf.from_dlpack(DpnpArray()).item() == 1
    assert calls == ["wait", None]


@needs_sycl
def test_float64_is_refused_on_a_device_without_it():
    code = """
import numpy as np, nearfield as nf
put = lambda shape, dtype: nf.asarray(np.ones(shape, dtype), device="sycl:0")
narrow, wide, filters = put((2, 3), "f4"), put((2, 3), "f8"), put((1, 1, 1, 3, 1), "f4")
found = nf.radius_search(narrow, radius=1)
print(nf.device_info("sycl:0")["float64"], len(found.indices), wide.numpy().sum())
for call in [
    lambda: nf.radius_search(wide, radius=1),
    lambda: nf.radius_search(narrow, radius=put(2, "f8")),
    lambda: nf.continuous_conv(narrow, filters, wide, wide, found, extent=1),
]:
    try:
        call()
    except TypeError as error:
        print(error)
"""
    printed = run(sys.executable, "-c", code, env=os.environ | {"NEARFIELD_SYCL_FLOAT64": "0"})

    reason = "must be float32 or narrower, since sycl:0 cannot compute in float64, got float64"
    assert printed.splitlines() == [
        "False 4 6.0",
        f"radius_search: points {reason}",
        f"radius_search: radius {reason}",
        f"continuous_conv: points {reason}",
    ]


@needs_sycl
def test_a_runtime_without_devices_says_so():
    code = """
import nearfield as nf
try:
    nf.asarray([1.0], device="sycl:0")
except RuntimeError as error:
    print(error)
"""
    hidden = os.environ | {"ONEAPI_DEVICE_SELECTOR": "!*:*"}
    reason = "the SYCL runtime finds no device"
    assert f"sycl:0 is not available: {reason}" in run(sys.executable, "-c", code, env=hidden)
    listed = run(sys.executable, "-m", "nearfield", "devices", env=hidden)
    assert re.search(f"sycl +unavailable: {reason}", listed)


@needs_sycl
def test_only_kernels_for_float64_need_it():
    """The CPU device would run a stray double without a word; an Arc GPU refuses the module."""
    modules = list(modules_of(PLUGIN))
    if not modules:
        pytest.skip("the plugin is compiled ahead of time")
    wide = [kernel for module in modules if FLOAT64 in module.needs for kernel in module.kernels]
    narrow = [kernel for module in modules for kernel in module.kernels if kernel not in wide]

    assert any("convolve_directly<float, float" in name for name in demangled(narrow))
    assert any("convolve_directly<double" in name for name in demangled(wide))
    assert [name for name in demangled(wide) if "double" not in name] == []


@needs_sycl
def test_no_kernel_needs_64_bit_atomics():
    assert [module.kernels for module in modules_of(PLUGIN) if INT64_ATOMICS in module.needs] == []
