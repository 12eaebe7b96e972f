import os

import pytest

import nearfield as nf


@pytest.mark.skipif("NEARFIELD_REQUIRE_SYCL" not in os.environ, reason="SYCL is optional here")
def test_the_device_is_there():
    assert nf.build_info()["backends"]["sycl"] == "ok"
    assert "sycl:0" in nf.devices()
