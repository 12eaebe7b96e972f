"""Farthest point sampling from the first point of each cloud."""

from collections.abc import Callable
from typing import Any

import numpy as np

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import kd_line
from benchmarks.case import Case, Row, require_equal
from benchmarks.clouds import Points
from benchmarks.data import Data
from benchmarks.device import Device

# The clouds, the picks from each, and the height of tree at which the baseline is fastest.
_WORKLOADS: dict[str, tuple[Callable[[Data], Points], int, int]] = {
    "fps/batch32x4k": (lambda data: clouds.crops(data, 32, 4096), 1024, 4),
    "fps/batch8x64k": (lambda data: clouds.crops(data, 8, 65536), 16384, 7),
    "fps/terrain": (lambda data: clouds.terrain(data)[None], 16384, 9),
}


def _reference(cloud: Points, m: int) -> list[int]:
    """A pick only lowers the distances within its own of it, so a slab of x is enough."""
    by_x = np.argsort(cloud[:, 0], kind="stable")
    ordered = np.asfortranarray(cloud[by_x])
    nearest = np.full(len(cloud), np.inf, np.float32)
    picks = [0]
    while len(picks) < m:
        pick, reach = cloud[picks[-1]], 1.1 * np.sqrt(nearest[picks[-1]])
        slab = slice(*np.searchsorted(ordered[:, 0], [pick[0] - reach, pick[0] + reach]))
        squared = clouds.squared_distances(ordered[slab], pick)
        nearest[by_x[slab]] = np.minimum(nearest[by_x[slab]], squared)
        picks.append(int(nearest.argmax()))
    return picks


def _prepare(workload: str, data: Data, device: Device) -> Case:
    make_points, m, height = _WORKLOADS[workload]
    points = make_points(data)
    on_device = device.put(points)
    expected = np.array(_reference(points[-1], m))

    def call() -> Any:
        return nf.farthest_point_sample(on_device, m, index_dtype="int32")

    def check(found: Any) -> None:
        require_equal(device.get(found)[-1], expected)

    return Case(call, check, lambda repeat: kd_line.sample(points, m, height, repeat))


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
