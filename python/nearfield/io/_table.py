"""What the formats share whose points are records of named columns, after a header in text."""

import codecs
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearfield.io._cloud import PointCloud, spans
from nearfield.io._limits import MAX_HEADER_BYTES, check_header_size, check_room
from nearfield.io._names import Columns

WRITE_SIZE = 200_000  # Points at a time.


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line that has any. The file is left just after the last line taken."""
    lines = iter(lambda: file.readline(MAX_HEADER_BYTES + 1), b"")
    for number, line in enumerate(codecs.iterdecode(lines, "utf-8-sig", errors="replace")):
        if number == 0 and "\r" in line.strip() and "\0" not in line[:16]:
            raise ValueError("the header's lines end in CR alone; they must end in LF or CR LF")
        check_header_size(file.tell())
        if words := line.split():
            yield words


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def binary_records(
    file: BinaryIO, record: np.dtype[Any], count: int, size: int
) -> Iterator[NDArray[Any]]:
    check_room(count, bytes_left(file) // record.itemsize)
    for rows in spans(count, size):
        wanted = rows.stop - rows.start
        yield np.frombuffer(file.read(wanted * record.itemsize), record, wanted)


def text_records(
    lines: Iterator[bytes], record: np.dtype[Any], count: int, size: int
) -> Iterator[NDArray[Any]]:
    """Parses exactly `count` lines, with coordinates in float64 whatever `record` says.

    Writers declare `float` and then print UTM coordinates to the millimetre.
    """
    wide = [
        (name, "f8" if _is_axis(name) else record[name].base, record[name].shape)
        for name in record.names or ()
    ]
    for rows in spans(count, size):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "loadtxt: input contained no data")
            part = islice(lines, rows.stop - rows.start)
            try:
                records = np.loadtxt(part, dtype=wide, ndmin=1, encoding="latin-1")
            except ValueError as error:
                cause = str(error).partition("; use `usecols`")[0]
                place = f" after the first {rows.start:,}" if rows.start else ""
                raise ValueError(f"the points{place} do not match the header: {cause}") from error
        if len(records) < rows.stop - rows.start:
            check_room(count, rows.start + len(records))
        yield records
    if more := sum(1 for _ in lines):
        raise ValueError(f"the header promises {count:,} points, but {count + more:,} follow it")


def declares_float32(record: np.dtype[Any]) -> bool:
    axes = [record[name].base for name in record.names or () if _is_axis(name)]
    return bool(np.result_type(np.float32, *axes) == np.float32)


def columns_of(records: NDArray[Any]) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def to_cloud(columns: Mapping[str, NDArray[Any]]) -> PointCloud:
    """Splits x, y and z from the other columns."""
    names = {name.lower(): name for name in columns if _is_axis(name)}
    if len(names) != 3 or any(
        columns[name].ndim != 1 or columns[name].dtype.kind not in "iuf" for name in names.values()
    ):
        raise ValueError(f"points need one x, y and z each, got fields {', '.join(columns)}")
    axes = [names[axis] for axis in "xyz"]

    narrow = np.result_type(np.float32, *(columns[name].dtype for name in axes)) == np.float32
    points = np.stack([columns[name] for name in axes], axis=1, dtype="f4" if narrow else "f8")

    # Copies, in this machine's byte order: DLPack takes neither record strides nor other orders.
    attributes = {
        name: column.astype(column.dtype.newbyteorder("="), order="C")
        for name, column in columns.items()
        if name not in axes
    }
    return PointCloud(points, attributes)


def file_points(cloud: PointCloud, rows: slice) -> NDArray[np.floating[Any]]:
    """The coordinates with their origin back."""
    return cloud.points[rows] + cloud.origin if cloud.origin.any() else cloud.points[rows]


def record_type(axis: DTypeLike, columns: Columns) -> np.dtype[Any]:
    """Little-endian, with x, y and z first."""
    fields = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    return np.dtype([*((name, axis, ()) for name in "xyz"), *fields]).newbyteorder("<")


def packed_records(
    cloud: PointCloud, columns: Columns, record: np.dtype[Any], size: int = WRITE_SIZE
) -> Iterable[NDArray[Any]]:
    for rows in spans(len(cloud.points), size):
        records = np.empty(rows.stop - rows.start, record)
        records["x"], records["y"], records["z"] = file_points(cloud, rows).T
        for name, values in columns.items():
            records[name] = values[rows]
        yield records


def _is_axis(name: str) -> bool:
    return name.lower() in ("x", "y", "z")
