"""The scans and the peers' published times, which are kept outside the repository."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class MissingScanError(Exception):
    """A workload needs a scan that is not there."""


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

    def scan(self, name: str) -> NDArray[np.float32]:
        path = self.folder / "data" / "scans.npz"
        if not path.exists():
            raise MissingScanError(f"{path} is absent")
        with np.load(path) as scans:
            return np.asarray(scans[name])

    def table(self, name: str) -> list[dict[str, str]]:
        """The rows of bench/NAME.csv; none if it is absent."""
        path = self.folder / "bench" / f"{name}.csv"
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    @cached_property
    def targets(self) -> dict[tuple[str, str], Target]:
        """By workload and pass. The times are an H100's."""
        return {
            (row["workload"], row["pass"]): Target(
                peer=row["h100_peer"],
                peer_ms=float(row["h100_peer_ms"]),
                floor_ms=float(row["h100_floor_ms"]) if row["h100_floor_ms"] else None,
                target_ms=float(row["h100_target_ms"]),
                cpu_speedup=float(row["cpu_target_speedup"]),
            )
            for row in self.table("targets")
        }
