"""What a task knows of the whole survey, and how it reads and writes its tile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from nearfield._devices import pick_device
from nearfield.io import PointCloud, read
from nearfield.io._atomic import replacing
from nearfield.io._classes import is_marked
from nearfield.io._cloud import spans
from nearfield.io._crs import System, check_is_measurable, system_of
from nearfield.io._formats import is_table
from nearfield.io._selection import Selection
from nearfield.io._write import check_fits, write_into
from nearfield.tiled._job import Job
from nearfield.tiled._plan import Tile, taken
from nearfield.tiled._receipt import Receipt, Written, attach, checksum, fingerprint, receipt_of
from nearfield.tiled._store import Store

Points: TypeAlias = NDArray[np.float64]

#: Takes the stage's name, the work done, and all of it or None if that is not known.
Progress: TypeAlias = Callable[[str, int, int | None], None]

_BLOCK = 250_000


class Scanned(NamedTuple):
    size: int
    finite: int  # Without the points that are marked as noise, here and in the box.
    box: Points  # [2, 3]: the corners around the finite points, inside out if there are none.
    device: str
    has_float64: bool
    system: System
    checksum: str
    adds: list[str]  # The names in the job's preview.


@dataclass(frozen=True)
class Survey:
    """Small, since it travels with every task. What grows with the survey is in the store."""

    store: Store
    num_inputs: int
    wanted_device: str | None
    threads: int | None
    encoding: str | None
    columns: str | Sequence[str] | None
    selection: Selection
    overwrite: bool
    #: The fingerprint of the job and all of its files, once those have been read.
    work: str = ""
    #: Set if a device lacks float64. All points are then moved by it and rounded to float32.
    origin: Points | None = None
    #: Only for a job of one task in the caller's thread.
    progress: Progress | None = None

    @property
    def device(self) -> str:
        return pick_device(self.wanted_device, needs_float64=True)

    def report(self, stage: str, done: int, total: int | None) -> None:
        if self.progress is not None:
            self.progress(stage, done, total)

    def scan(self, tile: Tile, job: Job) -> Scanned:
        """Reads and checks a file, and leaves its coordinates where all tasks get at them quickly.

        Points that are marked as noise are left as NaN, which no search finds. The bounds come from
        the points, since those in a header are often out of date.
        """
        device = self.device
        self.report("reading", 0, None)
        cloud = self._read(tile.source)
        system = system_of(cloud)
        check_is_measurable(tile.source, system)
        points = cloud.points.astype(np.float64, copy=False)
        finite = is_finite(points)
        adds = [] if tile.target is None else _check_output(tile.target, cloud, finite, job)

        if (marked := is_marked(cloud)).any():
            points, finite = np.where(marked[:, None], np.nan, points), finite & ~marked
        self.store.put(f"points-{tile.number}", points)
        if self.store.folder is None and tile.target is not None:
            self.store.held["cloud"] = cloud
        return Scanned(
            len(points),
            int(finite.sum()),
            box_around(points if finite.all() else points[finite]),
            device,
            nf.device_info(device)["float64"],
            system,
            checksum(tile.source),
            adds,
        )

    def place(self, points: Points) -> Points:
        """Coordinates as the device will see them. This keeps their order on each axis."""
        if self.origin is None:
            return points
        return (points - self.origin).astype(np.float32).astype(np.float64)

    def boxes(self) -> Points:
        """[tiles, 2, 3]"""
        return self.place(self.store.get("boxes"))

    def count(self, number: int) -> int:
        return int(self.store.get("counts", slice(number, number + 1))[0])

    def points(self, number: int) -> Points:
        return self.place(self.store.get(f"points-{number}"))

    def points_in(self, number: int, box: Points) -> Points:
        """The finite points of a tile that lie in a box, in their order."""
        parts = []
        low, high = np.nan_to_num(box)
        for rows in spans(self.count(number), _BLOCK):
            points = self.place(self.store.get(f"points-{number}", rows))
            for axis in range(3):
                points = points[(points[:, axis] >= low[axis]) & (points[:, axis] <= high[axis])]
            parts.append(points)
        return np.concatenate(parts)

    def to_device(self, reals: NDArray[Any]) -> nf.Tensor:
        dtype = np.float64 if self.origin is None else np.float32
        return nf.asarray(reals.astype(dtype, copy=False), device=self.device)

    def cloud(self, tile: Tile) -> PointCloud:
        """With its attributes, which are only read again once the searches have ended."""
        cloud: PointCloud = self.store.held.get("cloud") or self._read(tile.source)
        if len(cloud.points) != self.count(tile.number):
            raise ValueError(f"{tile.source} changed while the job ran")
        return cloud

    def write(
        self,
        tile: Tile,
        cloud: PointCloud,
        results: Mapping[str, NDArray[Any]],
        tallies: Mapping[str, float],
    ) -> Written:
        """A worker that dies here leaves only scratch behind."""
        assert tile.target is not None
        self.report("writing", 0, None)
        written = Written(len(cloud.points), tallies)
        try:
            with replacing(tile.target, self.store.folder, overwrite=self.overwrite) as file:
                write_into(file, tile.target, cloud, results)
                attach(file, tile.target, Receipt(self._work_on(tile), written))
        except FileExistsError as error:
            if self.finished(tile) is None:  # Or else this task has run before.
                raise taken(tile.target) from error
        return written

    def finished(self, tile: Tile) -> Written | None:
        """If the tile's output exists, and is what this job would make."""
        receipt = tile.target and receipt_of(tile.target)
        return receipt.written if receipt and receipt.work == self._work_on(tile) else None

    def _work_on(self, tile: Tile) -> str:
        return fingerprint(self.work, tile.number, tile.target and tile.target.suffix.lower())

    def _read(self, path: Path) -> PointCloud:
        columns = self.columns if is_table(path) else None
        return self.selection.apply(read(path, encoding=self.encoding, columns=columns))


def _check_output(
    target: Path, cloud: PointCloud, finite: NDArray[np.bool_], job: Job
) -> list[str]:
    """Whether its format can hold the cloud and the job's results, whose names are returned."""
    if job.thins:
        cloud = replace(cloud, details=replace(cloud.details, structure=None))
        cloud = cloud if finite.all() else cloud.select(finite)
    results = job.preview(cloud)
    check_fits(target, cloud, results)
    return list(results)


def is_finite(points: Points) -> NDArray[np.bool_]:
    x, y, z = np.isfinite(points).T  # Several times as fast as `all` along so short an axis.
    return np.asarray(x & y & z)


def box_around(points: Points) -> Points:
    low = [column.min(initial=np.inf) for column in points.T]
    return np.array([low, [column.max(initial=-np.inf) for column in points.T]])
