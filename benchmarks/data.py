"""The scans that rows run on, and the quoted times of peers. Both are outside the repository."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from nearfield.cli._scene import make_scene

# What stands in for a published scan has at most its points, and is scaled to suit the rows' radii:
# this is then the median distance to the 16th neighbour.
_SIZE_AND_SPACING = {"room": (112_586, 0.0113), "terrain": (486_800, 1.415)}
_FEWEST_POINTS = 65_536  # The largest crop.


@dataclass(frozen=True)
class Target:
    peer: str
    peer_ms: float
    floor_ms: float | None
    target_ms: float
    cpu_speedup: float


@dataclass(frozen=True)
class Data:
    folder: Path
    own_scan: Path | None = None

    @property
    def is_published(self) -> bool:
        """Whether the inputs are those of the published times."""
        return self.own_scan is None and self._published_scans.exists()

    def scan(self, name: str) -> NDArray[np.float32]:
        if not self.is_published:
            return _resembling(self.stand_in, *_SIZE_AND_SPACING[name])
        with np.load(self._published_scans) as scans:
            return np.asarray(scans[name])

    @cached_property
    def stand_in(self) -> NDArray[np.float64]:
        """The user's scan, or else a generated one, about its middle."""
        points = nf.io.read(self.own_scan).points if self.own_scan else make_scene()
        points = points[np.isfinite(points).all(axis=1)].astype(np.float64)
        if len(np.unique(points[: 16 * _FEWEST_POINTS], axis=0)) < _FEWEST_POINTS:
            raise ValueError(f"the rows need a scan of at least {_FEWEST_POINTS:,} distinct points")
        return np.asarray(points - np.median(points, axis=0))

    @cached_property
    def targets(self) -> dict[tuple[str, str], Target]:
        """By workload and pass. The times are an H100's, on the published inputs."""
        path = self.folder / "bench" / "targets.csv"
        if not (self.is_published and path.exists()):
            return {}
        return {
            (row["workload"], row["pass"]): Target(
                peer=row["h100_peer"],
                peer_ms=float(row["h100_peer_ms"]),
                floor_ms=float(row["h100_floor_ms"]) if row["h100_floor_ms"] else None,
                target_ms=float(row["h100_target_ms"]),
                cpu_speedup=float(row["cpu_target_speedup"]),
            )
            for row in csv.DictReader(path.read_text().splitlines())
        }

    @property
    def _published_scans(self) -> Path:
        return self.folder / "data" / "scans.npz"


def _resembling(scan: NDArray[np.float64], size: int, spacing: float) -> NDArray[np.float32]:
    points = scan[np.sort(np.argsort(np.square(scan).sum(axis=1), kind="stable")[:size])]
    squared = np.asarray(nf.knn(np.unique(points, axis=0), k=16).distances)[:, -1]
    return np.asarray(points * (spacing / np.sqrt(np.median(squared))), np.float32)
