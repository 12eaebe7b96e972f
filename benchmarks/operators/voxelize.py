"""A million points into voxels. The baseline sorts the same keys, made before the timing."""

import numpy as np

import nearfield as nf
from benchmarks import clouds
from benchmarks.case import Baseline, Case, Row, require_equal
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.timing import time_call

_CELLS = 100  # On each axis of the unit cube.


def _prepare(_workload: str, _data: Data, device: Device) -> Case:
    points = clouds.rng().random((1_000_000, 3), np.float32)
    size = np.float32(1 / _CELLS)
    keys = np.floor(points * (1 / size)).astype(np.int64) @ (_CELLS + 1) ** np.arange(3)
    on_device = device.put(points)

    def check(voxels: nf.Voxels) -> None:
        expected = np.unique(keys, return_inverse=True)[1]
        require_equal(device.take(voxels.point_voxels, np.arange(len(points))), expected)

    def baseline(repeat: int | None) -> Baseline:
        timing, _ = time_call(
            lambda: np.unique(keys, return_inverse=True, return_counts=True), device.wait, repeat
        )
        return Baseline("numpy unique with inverse and counts, 1 thread", timing)

    return Case(lambda: nf.voxelize(on_device, size), check, baseline)


ROWS = [Row("voxelize/uniform1m", "", _prepare)]
