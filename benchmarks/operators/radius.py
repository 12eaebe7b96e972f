"""Radius search of a cloud against itself, index build included."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import nanoflann
from benchmarks.case import Baseline, Case, Row, WrongResultError, no_baseline, sample_rows
from benchmarks.clouds import Points
from benchmarks.data import Data
from benchmarks.device import Device

_WORKLOADS: dict[str, tuple[Callable[[Data], Points], float]] = {
    "radius/fluid14k": (lambda _: clouds.fluid(24), 0.1125),
    "radius/fluid1m": (lambda _: clouds.fluid(100), 0.1125),
    "radius/room": (clouds.room, 0.02),
    "radius/terrain": (clouds.terrain, 2.5),
    "radius/city10m": (clouds.city, 2.0),
    "radius/uniform1m": (lambda _: clouds.uniform(1_000_000), 0.0197),  # 32 neighbours
}
_VARIANTS: dict[str, dict[str, Any]] = {
    "by index": {"sort": "index"},
    "by distance": {"sort": "distance"},
    "capped at 32": {"max_neighbors": 32},
}


def reference(
    points: Points, rows: NDArray[np.int64], radius: float
) -> list[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """For each row, its neighbours in ascending order and their squared distances."""
    # Brute force within a generous slab of x, which keeps ten million points to a second or two.
    by_x = np.argsort(points[:, 0])
    ordered = points[by_x]
    slabs = np.searchsorted(ordered[:, 0], points[rows, :1] + np.array([-1.1, 1.1]) * radius)
    found = []
    for row, (start, end) in zip(rows, slabs, strict=True):
        dx, dy, dz = (ordered[start:end] - points[row]).T
        squared = (dx * dx + dy * dy) + dz * dz
        near = squared <= np.float32(radius) * np.float32(radius)
        indices = by_x[start:end][near]
        found.append((np.sort(indices), squared[near][np.argsort(indices)]))
    return found


def _arranged(
    indices: NDArray[np.intp],
    squared: Points,
    sort: str = "index",
    max_neighbors: int | None = None,
) -> tuple[NDArray[np.intp], Points]:
    nearest = np.argsort(squared, kind="stable")[:max_neighbors]
    order = nearest if sort == "distance" else np.sort(nearest)
    return indices[order], squared[order]


def _prepare(workload: str, data: Data, device: Device, **options: Any) -> Case:
    make_points, radius = _WORKLOADS[workload]
    points = make_points(data)
    on_device = device.put(points)
    rows = sample_rows(len(points), 500)
    expected = [_arranged(*row, **options) for row in reference(points, rows, radius)]

    def call() -> nf.Neighbors:
        return nf.radius_search(
            on_device, radius=radius, squared=True, index_dtype="int32", **options
        )

    def check(found: nf.Neighbors) -> None:
        starts, ends = device.take(found.splits, rows), device.take(found.splits, rows + 1)
        if list(ends - starts) != [len(indices) for indices, _ in expected]:
            raise WrongResultError("the sampled rows have other lengths than the reference's")
        pairs = np.concatenate(list(map(np.arange, starts, ends)))
        indices, squared = device.take(found.indices, pairs), device.take(found.distances, pairs)
        order = np.lexsort((indices * ("sort" not in options), np.repeat(rows, ends - starts)))
        expected_indices, expected_squared = map(np.concatenate, zip(*expected, strict=True))
        if not np.array_equal(indices[order], expected_indices):
            raise WrongResultError("the neighbours differ from the reference's")
        if not np.array_equal(squared[order], expected_squared):
            raise WrongResultError("the squared distances differ from NumPy's bits")

    def baseline(repeat: int | None) -> Baseline:
        return nanoflann.radius_search(points, radius, call().indices.shape[0], repeat)

    return Case(call, check, no_baseline if options else baseline)


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
ROWS += [Row("radius/uniform1m", name, partial(_prepare, **own)) for name, own in _VARIANTS.items()]
