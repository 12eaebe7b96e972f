"""What a file holds, whatever its format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: Takes the names of a table's columns, and fetches their cells as the file spells them.
Spelling: TypeAlias = Callable[[Collection[str]], dict[str, NDArray[Any]]]


@dataclass(frozen=True, eq=False)
class Details:
    """What a file holds besides its points, for the day that they are written again."""

    #: Of the attributes that were read, as opposed to those that were put in since.
    names: frozenset[str] = frozenset()
    #: What a table's header calls x, y and z, which may give their unit.
    axes: tuple[str, ...] = ()
    #: Lines of the header.
    comments: tuple[str, ...] = ()
    #: The format's own record of what holds for any of the points, such as a PCD's viewpoint.
    notes: Any = None
    #: The number of points, as long as the cloud has them all and in their order.
    size: int | None = None
    #: The format's own record of what only holds until then, such as a mesh's faces.
    structure: Any = None
    #: The file's largest colour value, or a way to find it. A dark part does not show the depth.
    brightest: float | Callable[[], float] = 0
    #: For these points. What is read as a number may be a code, so that 1.10 is not 1.1.
    spelling: Spelling | None = None


@dataclass(frozen=True, eq=False)
class PointCloud:
    """The points of a file, in its order, rows with NaN included.

    Attributes:
        points: [N, 3], float32 or float64. The file's coordinates are `points + origin`.
        attributes: Every other per-point value, [N] or [N, C], as it is in the file and under its
            name there.
        origin: [3], float64.
        las_header: The `laspy.LasHeader` of a LAS or LAZ file, with its records and scales.
        source: The file, which `write` refuses to overwrite with this cloud.
        crs: The coordinate reference system as a `pyproj.CRS`, or None if the file names none.
            `write` also takes what `pyproj.CRS` does, such as "EPSG:32632".
        details: What else `write` keeps in the same format, such as a mesh's faces. It is opaque.
    """

    points: NDArray[np.floating[Any]]
    attributes: dict[str, NDArray[Any]] = field(default_factory=dict)
    origin: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))
    las_header: Any = None
    source: Path | None = None
    crs: Any = field(default=None, repr=False)
    details: Details = field(default_factory=Details, repr=False)

    def select(self, rows: slice | NDArray[Any]) -> "PointCloud":
        """Some of the points with their attributes, by slice, mask or indices.

        Unless those are all points in their order, a mesh loses its faces and a PCD its rows.
        """
        points, details = self.points[rows], self.details
        if len(points) != details.size or not _is_identity(rows, len(self.points)):
            details = replace(details, size=None, structure=None)
            if details.spelling is not None:
                chosen = np.arange(len(self.points))[rows]
                details = replace(details, spelling=partial(_in_rows, details.spelling, chosen))
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return replace(self, points=points, attributes=attributes, details=details)


@dataclass(frozen=True)
class Reading:
    """How a file is to be read."""

    size: int  # The most points in a chunk.
    encoding: str | None = None
    columns: tuple[str, ...] | None = None


class Contents(NamedTuple):
    """What a format's reader makes of a file."""

    chunks: Iterator[PointCloud]  # At least one, and all with the same types.
    declares_float32: bool = False  # Of coordinates in text, which the chunks hold in float64.
    structure: Callable[[], Any] = lambda: None  # For `Details`, once all chunks have been read.
    spelling: Spelling | None = None  # Of all chunks together.


def spans(count: int, size: int) -> Iterator[slice]:
    """`count` rows in parts of `size`. No rows are one empty part."""
    for start in range(0, max(count, 1), size):
        yield slice(start, min(start + size, count))


def _in_rows(
    spelling: Spelling, rows: NDArray[np.intp], names: Collection[str]
) -> dict[str, NDArray[Any]]:
    last = rows.max(initial=-1)
    return {name: cells[rows] for name, cells in spelling(names).items() if last < len(cells)}


def _is_identity(rows: slice | NDArray[Any], count: int) -> bool:
    everything = np.arange(count)
    return np.array_equal(everything[rows], everything)
