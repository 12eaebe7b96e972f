"""Leica's PTX: scans in text, each under a header of ten lines that ends in its pose."""

import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io import _table
from nearfield.io._cloud import Contents, PointCloud, Reading
from nearfield.io._limits import MAX_HEADER_BYTES

_HEADER_WIDTHS = (1, 1, 3, 3, 3, 3, 4, 4, 4, 4)
_FIELDS = ("x", "y", "z", "intensity", "red", "green", "blue")


def read(file: BinaryIO, reading: Reading) -> Contents:
    return Contents(_chunks(_lines(file, reading.encoding), reading.size))


def _lines(file: BinaryIO, encoding: str | None) -> Iterator[str]:
    with io.TextIOWrapper(file, encoding or "utf-8") as text:
        while line := text.readline(MAX_HEADER_BYTES):
            if len(line) == MAX_HEADER_BYTES:
                raise ValueError(f"a line goes on past the limit of {MAX_HEADER_BYTES >> 20} MiB")
            if (line := line.lstrip("\ufeff").strip()) and not line.startswith(("#", "//")):
                yield line


def _chunks(lines: Iterator[str], size: int) -> Iterator[PointCloud]:
    record, number = None, 0
    while header := list(islice(lines, len(_HEADER_WIDTHS))):
        try:
            count, pose = _parsed(header)
            first = list(islice(lines, min(count, 1)))
            if record is None and count:
                record = _record_of(first)
            if record is not None:
                rows = chain(first, lines)
                for records in _table.text_records(rows, record, count, size):
                    yield _placed(_table.to_cloud(_table.columns_of(records)), pose, number)
        except ValueError as error:
            raise ValueError(f"scan {number}: {error}") from error
        number += 1
    if number == 0:
        raise ValueError("the file has no scan")
    if record is None:
        yield _placed(PointCloud(np.empty((0, 3))), np.eye(4), 0)


def _parsed(header: list[str]) -> tuple[int, NDArray[np.float64]]:
    """The number of lines that follow, and the matrix that takes rows to the common frame."""
    rows = [line.split() for line in header]
    for at, (row, width) in enumerate(zip(rows, _HEADER_WIDTHS, strict=False)):
        if len(row) != width or (width == 1 and not row[0].isdecimal()):
            wanted = "a count" if width == 1 else f"{width} numbers with spaces between them"
            raise ValueError(
                f"line {at + 1} of its header must be {wanted}, got {header[at][:60]!r}"
            )
    if len(rows) < len(_HEADER_WIDTHS):
        raise ValueError("its header is cut short")
    pose = np.array(rows[6:], np.float64)
    if not np.isfinite(pose).all() or pose[:3, 3].any() or not np.linalg.det(pose[:3, :3]):
        raise ValueError("its pose must be a rotation, with the translation in the last row")
    return int(rows[0][0]) * int(rows[1][0]), pose


def _record_of(first: list[str]) -> np.dtype[Any]:
    width = len(first[0].split()) if first else 3
    if width not in (3, 4, 7):
        raise ValueError(f"a point must have 3, 4 or 7 numbers, got {first[0][:60]!r}")
    return np.dtype([(name, "f4") for name in _FIELDS[:width]])


def _placed(cloud: PointCloud, pose: NDArray[np.float64], number: int) -> PointCloud:
    """A beam without a return is stored at the scanner itself."""
    cloud = cloud.select(np.flatnonzero(cloud.points.any(axis=1)))
    scan = np.full(len(cloud.points), number, np.uint32)
    points = cloud.points @ pose[:3, :3] + pose[3, :3]
    return replace(cloud, points=points, attributes=cloud.attributes | {"scan": scan})
