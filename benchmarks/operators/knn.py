"""The k nearest of each point in its own cloud, index build included."""

from collections.abc import Callable
from typing import Any

import numpy as np

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import nanoflann
from benchmarks.case import Baseline, Case, Row, import_torch, require_equal, sample_rows
from benchmarks.clouds import Points
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.timing import time_call

_WORKLOADS: dict[str, tuple[Callable[[Data], Points], int]] = {
    "knn/batch32x4k": (lambda data: clouds.crops(data, 32, 4096), 16),
    "knn/room": (lambda data: clouds.room(data)[None], 16),
    "knn/terrain": (lambda data: clouds.terrain(data)[None], 16),
    "knn/uniform1m": (lambda _: clouds.uniform(1_000_000)[None], 16),
    "knn/city10m": (lambda data: clouds.city(data)[None], 16),
    "knn/dgcnn": (lambda _: clouds.rng().standard_normal((32, 1024, 64), np.float32), 20),
}


def _reference(cloud: Points, query: Points, k: int) -> tuple[Any, Points]:
    squared = clouds.squared_distances(cloud, query)
    near = np.flatnonzero(squared <= np.partition(squared, k - 1)[k - 1])
    indices = near[np.argsort(squared[near], kind="stable")[:k]]
    return indices, squared[indices]


def _prepare(workload: str, data: Data, device: Device) -> Case:
    make_points, k = _WORKLOADS[workload]
    points = make_points(data)
    batch, size, dim = points.shape
    on_device = device.put(points)
    rows = np.divmod(sample_rows(batch * size, min(200_000_000 // size, 200)), size)
    expected = [_reference(points[b], points[b, i], k) for b, i in zip(*rows, strict=True)]

    def call() -> nf.KnnResult:
        return nf.knn(on_device, k=k, squared=True, index_dtype="int32")

    def check(found: nf.KnnResult) -> None:
        for ours, wanted in zip(
            (found.indices, found.distances), zip(*expected, strict=True), strict=True
        ):
            require_equal(device.take(ours, *rows), np.stack(wanted))

    def tree(repeat: int | None) -> Baseline:
        return nanoflann.knn(points, device.get(call().distances), repeat)

    def matrix(repeat: int | None) -> Baseline:
        torch = import_torch()
        x = torch.as_tensor(on_device)
        timing, _ = time_call(lambda: torch.cdist(x, x).topk(k, largest=False), device.wait, repeat)
        return Baseline("torch cdist and topk (not exact)", timing)

    return Case(call, check, tree) if dim == 3 else Case(call, check, matrix, {"cuda": matrix})


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
