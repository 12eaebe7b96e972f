"""Full neighbour lists of atoms in periodic boxes: indices and shifts, without distances."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks import clouds
from benchmarks.case import Baseline, Case, Row, UnavailableError, WrongResultError, sample_rows
from benchmarks.clouds import Points
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.timing import time_call

SPACING, CUTOFF = 2.1, 5.0  # Å, which gives 56 neighbours


@dataclass(frozen=True)
class Systems:
    points: Points
    boxes: Points  # [B, 3, 3]
    splits: NDArray[np.int64]


def liquid(side: int, skew: float) -> Systems:
    """side**3 atoms on a jittered lattice, shuffled."""
    random = clouds.rng()
    box = side * SPACING * np.array([[1, 0, 0], [skew, 1, 0], [-skew / 2, skew, 1]])
    lattice = np.indices((side,) * 3).reshape(3, -1).T
    fractions = (random.permutation(lattice) + random.uniform(0.15, 0.85, lattice.shape)) / side
    points = (fractions @ box).astype(np.float32)
    return Systems(points, box.astype(np.float32)[None], np.array([0, side**3]))


def crystals(count: int) -> Systems:
    """Triclinic cells of 2 to 127 atoms, of which the small ones are narrower than the cutoff."""
    random = clouds.rng()
    sizes = (2 ** random.uniform(1, 7, count)).astype(np.int64)
    boxes = np.eye(3) + np.tril(random.uniform(-0.4, 0.4, (count, 3, 3)), -1)
    boxes *= random.uniform(0.75, 1.35, (count, 3, 1))
    boxes *= SPACING * np.cbrt(sizes / np.linalg.det(boxes))[:, None, None]
    cells = [random.random((size, 3)) @ box for size, box in zip(sizes, boxes, strict=True)]
    splits = np.r_[0, sizes.cumsum()]
    return Systems(np.concatenate(cells).astype(np.float32), boxes.astype(np.float32), splits)


_WORKLOADS: dict[str, Callable[[], Systems]] = {
    "periodic/cubic1k": lambda: liquid(10, 0),
    "periodic/cubic32k": lambda: liquid(32, 0),
    "periodic/cubic1m": lambda: liquid(100, 0),
    "periodic/triclinic32k": lambda: liquid(32, 0.35),
    "periodic/crystals256": lambda: crystals(256),
}


def _reference(systems: Systems, row: int) -> list[list[int]]:
    """The row's [index, *shift], in order."""
    cloud = np.searchsorted(systems.splits, row, "right") - 1
    begin, box = systems.splits[cloud], systems.boxes[cloud]
    differences = systems.points[begin : systems.splits[cloud + 1]] - systems.points[row]
    duals = np.linalg.inv(box)
    spans, nearest = CUTOFF * np.linalg.norm(duals, axis=0) + 1e-3, -np.rint(differences @ duals)
    near = np.flatnonzero((abs(differences @ duals + nearest) <= spans).all(1))
    pairs = []
    for step in itertools.product(*(range(-span, span + 1) for span in (spans + 0.5).astype(int))):
        shifts = (nearest[near] + step).astype(np.float32)
        x, y, z = (differences[near] + sum(shifts[:, [i]] * box[i] for i in range(3))).T
        kept = ((x * x + y * y) + z * z <= CUTOFF**2) & ((begin + near != row) | shifts.any(1))
        pairs += np.c_[begin + near, shifts][kept].astype(int).tolist()
    return sorted(pairs)


def _vesin(systems: Systems, device: Device, our_pairs: int, repeat: int | None) -> Baseline:
    """It takes float64 and one system at a time. With only one, it may reuse its buffers."""
    try:
        import vesin
    except ImportError:
        raise UnavailableError("vesin is not installed") from None
    parts = np.split(systems.points.astype(np.float64), systems.splits[1:-1])
    boxes = systems.boxes.astype(np.float64)
    inputs = [*zip(map(device.put, parts), map(device.put, boxes), strict=True)]

    def timed(algorithm: str) -> Baseline:
        search = vesin.NeighborList(cutoff=CUTOFF, full_list=True, algorithm=algorithm, n_threads=1)

        def call() -> list[Any]:
            return [search.compute(*both, True, "PS", copy=len(inputs) > 1) for both in inputs]

        timing, found = time_call(call, device.wait, repeat)
        if not np.isclose(pairs := sum(len(own[0]) for own in found), our_pairs, rtol=1e-4):
            raise WrongResultError(f"vesin finds {pairs:,} pairs, we find {our_pairs:,}")
        threads = ", 1 thread" if device.name == "cpu" else ""
        return Baseline(f"vesin {vesin.__version__}{threads}", timing)

    algorithms = ["auto"] if device.name == "cpu" else ["auto", "cell_list"]
    return min(map(timed, algorithms), key=lambda baseline: baseline.timing.median_ms)


def _prepare(workload: str, data: Data, device: Device) -> Case:
    systems = _WORKLOADS[workload]()
    points, boxes = device.put(systems.points), device.put(systems.boxes)
    splits = device.put(systems.splits) if len(systems.boxes) > 1 else None
    rows = sample_rows(len(systems.points), 20)
    expected = [_reference(systems, row) for row in rows]

    def call() -> nf.Neighbors:
        return nf.radius_search(
            points,
            radius=CUTOFF,
            box=boxes,
            point_splits=splits,
            exclude_self=True,
            return_distances=False,
            index_dtype="int32",
        )

    def check(found: nf.Neighbors) -> None:
        starts, ends = device.take(found.splits, rows), device.take(found.splits, rows + 1)
        slots = np.concatenate(list(map(np.arange, starts, ends)))
        pairs = np.c_[device.take(found.indices, slots), device.take(found.shifts, slots)]
        ours = np.split(pairs, (ends - starts).cumsum()[:-1])
        if [sorted(row.tolist()) for row in ours] != expected:
            raise WrongResultError("the pairs differ from the reference's")

    def baseline(repeat: int | None) -> Baseline:
        return _vesin(systems, device, call().indices.shape[0], repeat)

    return Case(call, check, baseline, {"cuda": baseline})


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
