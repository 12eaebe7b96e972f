"""The k nearest of each point in its own cloud or in another, index build included."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import nanoflann
from benchmarks.case import (
    Baseline,
    Case,
    Row,
    import_torch,
    no_baseline,
    require_equal,
    sample_rows,
)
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


def _check(device: Device, rows: tuple[Any, ...], expected: list[Any], found: nf.KnnResult) -> None:
    columns = zip(*expected, strict=True)
    for ours, wanted in zip((found.indices, found.distances), columns, strict=True):
        require_equal(device.take(ours, *rows), np.stack(wanted))


def _prepare(workload: str, data: Data, device: Device) -> Case:
    make_points, k = _WORKLOADS[workload]
    points = make_points(data)
    batch, size, dim = points.shape
    on_device = device.put(points)
    rows = np.divmod(sample_rows(batch * size, min(200_000_000 // size, 200)), size)
    expected = [_reference(points[b], points[b, i], k) for b, i in zip(*rows, strict=True)]

    def call() -> nf.KnnResult:
        return nf.knn(on_device, k=k, squared=True, index_dtype="int32")

    check = partial(_check, device, rows, expected)

    def tree(repeat: int | None) -> Baseline:
        return nanoflann.knn(points, device.get(call().distances), repeat)

    def matrix(repeat: int | None) -> Baseline:
        torch = import_torch()
        x = torch.as_tensor(on_device)
        timing, _ = time_call(lambda: torch.cdist(x, x).topk(k, largest=False), device.wait, repeat)
        return Baseline("torch cdist and topk (not exact)", timing)

    return Case(call, check, tree) if dim == 3 else Case(call, check, matrix, {"cuda": matrix})


def _prepare_separate(workload: str, data: Data, device: Device, k: int) -> Case:
    points, queries = np.split(clouds.uniform(2_000_000), 2)
    arrays = device.put(points), device.put(queries)
    rows = sample_rows(len(queries), 50)
    expected = [_reference(points, queries[row], k) for row in rows]

    def call() -> nf.KnnResult:
        return nf.knn(*arrays, k=k, squared=True, index_dtype="int32")

    return Case(call, partial(_check, device, (rows,), expected), no_baseline)


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
ROWS += [
    Row("knn/uniform1m", f"other queries, k={k}", partial(_prepare_separate, k=k)) for k in (16, 1)
]
