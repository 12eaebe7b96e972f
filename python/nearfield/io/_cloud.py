"""What a file holds, whatever its format."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class PointCloud:
    """The points of a file, in its order, rows with NaN included.

    Attributes:
        points: [N, 3], float32 or float64. The file's coordinates are `points + origin`.
        attributes: Every other per-point value, [N] or [N, C], under its name in the file.
        origin: [3], float64.
        las_header: The `laspy.LasHeader` of a LAS or LAZ file, with its CRS, scales and offsets.
        source: The file, which `write` refuses to overwrite with this cloud.
    """

    points: NDArray[np.floating[Any]]
    attributes: dict[str, NDArray[Any]] = field(default_factory=dict)
    origin: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))
    las_header: Any = None
    source: Path | None = None

    def select(self, rows: slice | NDArray[Any]) -> "PointCloud":
        """Some of the points with their attributes, by slice, mask or indices."""
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return replace(self, points=self.points[rows], attributes=attributes)


class Contents(NamedTuple):
    """What a format's reader makes of a file."""

    chunks: Iterator[PointCloud]  # At least one, and all with the same types.
    declares_float32: bool = False  # Of coordinates in text, which the chunks hold in float64.


def spans(count: int, size: int) -> Iterator[slice]:
    """`count` rows in parts of `size`. No rows are one empty part."""
    for start in range(0, max(count, 1), size):
        yield slice(start, min(start + size, count))
