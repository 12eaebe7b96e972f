"""The paths for SYCL devices with lower limits. Those are read once, so each case is a process."""

import os
import sys

import numpy as np
import pytest
from toolchain import needs_sycl, run

import nearfield as nf
from nearfield import _core

pytestmark = needs_sycl


def results_on(device, with_convolutions):
    """Each workload has enough work-groups to be cut into slices."""
    rng = np.random.default_rng(3)

    def put(array):
        return nf.asarray(array, device=device)

    def values(*shape):
        return put(rng.standard_normal(shape, np.float32))

    points = put(rng.random((20_000, 3), np.float32))
    found = nf.radius_search(points, radius=0.04, sort="index")
    results = [found.indices, found.distances, nf.knn(points, k=5).indices]
    results.append(nf.farthest_point_sample(points, 40, point_splits=[0, 900, 960, 9500, 20_000]))
    results.append(nf.farthest_point_sample(values(2, 300, 5), 30))
    if with_convolutions:
        conv = values(20_000, 20), values(2, 2, 2, 20, 8), points, points, found
        results.append(out := nf.continuous_conv(*conv, extent=0.08))
        results += nf.conv_gradients(nf.continuous_conv, out, *conv, extent=0.08).values()
        sites = np.argwhere(rng.random((1, 60, 60, 60)) < 0.2).astype(np.int32)
        layer = values(len(sites), 8), values(27, 8, 8), nf.submanifold_map(put(sites))
        results.append(out := nf.voxel_conv(*layer))
        results += nf.voxel_conv_gradients(out, *layer).values()
    return [result.numpy() for result in results]


@pytest.mark.parametrize(
    ("limits", "is_tuned"),
    [
        ({"GROUP_SIZE": 64}, False),
        ({"LOCAL_BYTES": 64 << 10, "LAUNCH_STEPS": 100_000}, True),
    ],
)
def test_a_smaller_device_gives_the_results_of_the_cpu(limits, is_tuned):
    lowered = {f"NEARFIELD_SYCL_{name}": str(limit) for name, limit in limits.items()}
    lowered["PYTHONPATH"] = os.pathsep.join(sys.path)
    assert run(sys.executable, __file__, env=os.environ | lowered).split() == [str(is_tuned)]


def test_too_little_local_memory_leaves_the_portable_kernels():
    code = "from nearfield import _core; print(*_core.kernel_sets('sycl:0'))"
    lowered = os.environ | {"NEARFIELD_SYCL_LOCAL_BYTES": str(32 << 10)}
    assert run(sys.executable, "-c", code, env=lowered).split() == ["portable"]


if __name__ == "__main__":
    is_tuned = "tuned" in _core.kernel_sets("sycl:0")
    for ours, cpu in zip(*(results_on(name, is_tuned) for name in ("sycl:0", "cpu")), strict=True):
        tolerance = 1e-5 * abs(cpu).max() if cpu.dtype.kind == "f" and cpu.ndim > 1 else 0
        np.testing.assert_allclose(ours, cpu, rtol=0, atol=tolerance)
    print(is_tuned)
