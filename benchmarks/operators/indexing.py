"""Nonzero, and getting and setting rows, with all checks on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks.case import Baseline, Case, Row, import_torch, require_equal, sample_rows
from benchmarks.clouds import rng
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.timing import time_call

# Shape and density.
_MASKS = {
    "nonzero/1d_256m_1pct": ((1 << 28,), 0.01),
    "nonzero/3d_64m_50pct": ((256, 512, 512), 0.5),
}
# Rows, their width, and how many are picked.
_GETS = {
    "index_get/rows3": (10_000_000, 3, 40_000_000),
    "index_get/rows64": (1_000_000, 64, 8_000_000),
}
_SETS = {
    "index_set/rows3": (20_000_000, 3, 10_000_000),
    "index_set/rows64": (4_000_000, 64, 2_000_000),
}


def _baseline(name: str, call: Callable[[], Any]) -> Callable[[int | None], Baseline]:
    return lambda repeat: Baseline(name, time_call(call, lambda: None, repeat)[0])


def _pytorch_on_cuda(
    device: Device, name: str, call: Callable[[], Any]
) -> dict[str, Callable[[int | None], Baseline]]:
    return {"cuda": lambda repeat: Baseline(name, time_call(call, device.wait, repeat)[0])}


def _nonzero(workload: str, _: Data, device: Device) -> Case:
    shape, density = _MASKS[workload]
    mask = rng().random(shape, dtype=np.float32) < density
    on_device = device.put(mask)

    def check(found: Any) -> None:
        require_equal(np.ravel_multi_index(tuple(device.get(found)), shape), np.flatnonzero(mask))

    baseline = _baseline("numpy nonzero, 1 thread", lambda: np.nonzero(mask))
    on_cuda = _pytorch_on_cuda(device, "torch nonzero", lambda: on_device.nonzero())
    return Case(lambda: nf.nonzero(on_device), check, baseline, on_cuda)


def _get_case(device: Device, x: NDArray[np.float32], *index: NDArray[np.int64]) -> Case:
    source, picks = device.put(x), tuple(map(device.put, index))
    table = x.reshape(-1, x.shape[-1])
    flat = np.ravel_multi_index(index, x.shape[:-1])
    rows = sample_rows(len(flat), min(len(flat), 100_000))

    def check(found: Any) -> None:
        require_equal(device.take(found, rows), table[flat[rows]])

    baseline = _baseline("numpy take, 1 thread", lambda: table.take(flat, axis=0))
    on_cuda = _pytorch_on_cuda(device, "torch indexing", lambda: source[picks])
    return Case(lambda: nf.index_get(source, picks), check, baseline, on_cuda)


def _get_rows(workload: str, _: Data, device: Device) -> Case:
    size, width, count = _GETS[workload]
    random = rng()
    index = random.integers(0, size, count)
    return _get_case(device, random.random((size, width), dtype=np.float32), index)


def _get_grouped(_workload: str, _: Data, device: Device) -> Case:
    """The grouping step of PointNet++."""
    random = rng()
    x = random.random((32, 4096, 67), dtype=np.float32)
    groups = random.integers(0, 4096, (32, 1024, 32))
    return _get_case(device, x, np.arange(32)[:, None, None], groups)


def _set_rows(workload: str, _: Data, device: Device) -> Case:
    size, width, count = _SETS[workload]
    random = rng()
    index = random.permutation(size)[:count]
    x = random.random((size, width), dtype=np.float32)
    values = random.random((count, width), dtype=np.float32)
    target, picks, rows = device.put(x.copy()), device.put(index), device.put(values)
    x[index] = values

    def baseline(repeat: int | None) -> Baseline:
        to, at, source = map(import_torch().from_numpy, (x, index, values))
        return _baseline("torch index_copy_", lambda: to.index_copy_(0, at, source))(repeat)

    def check(_: None) -> None:
        require_equal(device.get(target), x)

    on_cuda = _pytorch_on_cuda(
        device, "torch index_copy_", lambda: target.index_copy_(0, picks, rows)
    )
    return Case(lambda: nf.index_set(target, picks, rows), check, baseline, on_cuda)


ROWS = [
    *(Row(workload, "", _nonzero) for workload in _MASKS),
    *(Row(workload, "", _get_rows) for workload in _GETS),
    Row("index_get/grouped", "", _get_grouped),
    *(Row(workload, "", _set_rows) for workload in _SETS),
]
