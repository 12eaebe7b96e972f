"""What PLY and PCD share: a text header, then one record of named columns per point."""

import codecs
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import PointCloud
from nearfield.io._precision import fits_float32

Columns = Mapping[str, NDArray[Any]]


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line that has any. The file is left just after the last line taken."""
    for line in codecs.iterdecode(iter(file.readline, b""), "utf-8-sig", errors="replace"):
        if words := line.split():
            yield words


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def check_room(promised: int, capacity: int) -> None:
    if promised > capacity:
        raise ValueError(
            f"the header promises {promised:,} points, but the file holds at most "
            f"{max(capacity, 0):,}: it is cut short or damaged"
        )


def read_text(lines: Iterator[bytes], record: np.dtype[Any], count: int) -> NDArray[Any]:
    """Parses `count` records, with coordinates in float64 whatever `record` says.

    Writers declare `float` and then print UTM coordinates to the millimetre.
    """
    wide = [
        (name, "f8" if _is_axis(name) else record[name].base, record[name].shape)
        for name in record.names or ()
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "loadtxt: input contained no data")
        try:
            records = np.loadtxt(lines, dtype=wide, ndmin=1, encoding="latin-1")
        except ValueError as error:
            cause = str(error).partition("; use `usecols`")[0]
            raise ValueError(f"the points do not match the header: {cause}") from error
    check_room(count, len(records))
    if len(records) > count:
        raise ValueError(f"the header promises {count:,} points, but {len(records):,} follow it")
    return records


def to_cloud(columns: Columns, declared: np.dtype[Any]) -> PointCloud:
    """Splits x, y and z from the other columns. `declared` has the header's types for them."""
    names = {name.lower(): name for name in columns if _is_axis(name)}
    if len(names) != 3 or any(
        columns[name].ndim != 1 or columns[name].dtype.hasobject for name in names.values()
    ):
        raise ValueError(f"points need one x, y and z each, got fields {', '.join(columns)}")
    axes = [names[axis] for axis in "xyz"]

    stored = np.result_type(np.float32, *(columns[name].dtype for name in axes))
    points = np.stack([columns[name] for name in axes], axis=1, dtype=stored)
    narrow = np.result_type(np.float32, *(declared[name] for name in axes))
    if narrow != stored and fits_float32(points):
        points = points.astype(narrow)

    # Copies, in this machine's byte order: DLPack takes neither record strides nor other orders.
    attributes = {
        name: column.astype(column.dtype.newbyteorder("="), order="C")
        for name, column in columns.items()
        if name not in axes
    }
    return PointCloud(points, attributes)


def _is_axis(name: str) -> bool:
    return name.lower() in ("x", "y", "z")
