"""Ball queries around the first quarter of each cloud's points, index build included."""

from typing import Any

import numpy as np

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import nanoflann
from benchmarks.case import Baseline, Case, Row, require_equal, sample_rows
from benchmarks.data import Data
from benchmarks.device import Device

_NSAMPLE = 32
# Clouds, their size, and the radius.
_WORKLOADS = {"ball_query/batch32x4k": (32, 4096, 0.1), "ball_query/batch8x64k": (8, 65536, 0.025)}


def _prepare(workload: str, data: Data, device: Device) -> Case:
    batch, size, radius = _WORKLOADS[workload]
    points = clouds.crops(data, batch, size)
    arrays = device.put(points), device.put(points[:, : size // 4].copy())
    rows = np.divmod(sample_rows(batch * size // 4, 300), size // 4)
    expected = []
    for b, i in zip(*rows, strict=True):
        squared = clouds.squared_distances(points[b], points[b, i])
        inside = np.flatnonzero(squared < np.square(np.float32(radius)))[:_NSAMPLE]
        expected.append(np.pad(inside, (0, _NSAMPLE - len(inside)), constant_values=inside[0]))

    def call() -> Any:
        return nf.ball_query(*arrays, radius=radius, nsample=_NSAMPLE, index_dtype="int32")

    def check(found: Any) -> None:
        require_equal(device.take(found, *rows), np.stack(expected))

    def baseline(repeat: int | None) -> Baseline:
        return nanoflann.ball_query(points, radius, call(), repeat)

    return Case(call, check, baseline)


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
