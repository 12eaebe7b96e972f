"""What the formats share whose points are records of named columns, after a header in text."""

import codecs
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, AnyStr, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearfield.io._cloud import PointCloud, spans
from nearfield.io._description import Description
from nearfield.io._limits import MAX_HEADER_BYTES, check_header_size, check_room
from nearfield.io._names import Columns

WRITE_SIZE = 200_000  # Points at a time.
_SAMPLE = 1000


def header_lines(file: BinaryIO) -> Iterator[str]:
    """Each line that has any words, stripped. The file is left just after the last line taken."""
    lines = iter(lambda: file.readline(MAX_HEADER_BYTES + 1), b"")
    for number, line in enumerate(codecs.iterdecode(lines, "utf-8-sig", "surrogateescape")):
        if number == 0 and "\r" in line.strip() and "\0" not in line[:16]:
            raise ValueError("the header's lines end in CR alone; they must end in LF or CR LF")
        check_header_size(file.tell())
        if line := line.strip():
            yield line


def header_bytes(lines: Iterable[str]) -> bytes:
    """Comments get back the very bytes that they were read from, in whatever encoding."""
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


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
    lines: Iterator[AnyStr], record: np.dtype[Any], count: int, size: int
) -> Iterator[NDArray[Any]]:
    """Parses the next `count` lines, with coordinates in float64 whatever `record` says.

    Writers declare `float` and then print UTM coordinates to the millimetre.
    """
    for rows in spans(count, size):
        part = list(islice(lines, rows.stop - rows.start))
        try:
            records = _parsed(part, record)
        except ValueError as error:
            cause = str(error).partition("; use `usecols`")[0]
            place = f" after the first {rows.start:,}" if rows.start else ""
            raise ValueError(f"the points{place} do not match the header: {cause}") from error
        if len(records) < rows.stop - rows.start:
            check_room(count, rows.start + len(records))
        yield records


def check_no_more_lines(lines: Iterator[bytes], count: int) -> None:
    if more := sum(1 for _ in lines):
        raise ValueError(f"the header promises {count:,} points, but {count + more:,} follow it")


def _parsed(lines: list[AnyStr], record: np.dtype[Any]) -> NDArray[Any]:
    def load(is_wide: Callable[[str], bool]) -> NDArray[Any]:
        fields = [
            (name, "f8" if is_wide(name) else record[name].base, record[name].shape)
            for name in record.names or ()
        ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "loadtxt: input contained no data")
            # NumPy before 2.3 would cut the decimals off an integer's value.
            warnings.filterwarnings("error", category=DeprecationWarning)
            return np.loadtxt(lines, dtype=fields, ndmin=1, encoding="latin-1")

    with suppress(ValueError):
        return load(_is_axis)
    # Many writers print every value as a real, such as 200.00 for a colour.
    reals = load(lambda name: _is_axis(name) or record[name].base.kind in "iu")
    columns = columns_of(reals)
    for name, values in columns.items():
        if record[name].base.kind in "iu" and not _is_axis(name):
            with np.errstate(invalid="ignore"):
                columns[name] = values.astype(record[name].base)
            if len(wrong := values[(columns[name] != values) | (abs(values) >= 2**53)]):
                raise ValueError(f"{name} is {record[name].base.name}, but holds {wrong[0]:g}")
    return np.rec.fromarrays(list(columns.values()), _fields_of(columns))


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


def record_type(axis: DTypeLike, columns: Columns) -> np.dtype[Any]:
    """Little-endian, with x, y and z first."""
    return np.dtype([*((name, axis, ()) for name in "xyz"), *_fields_of(columns)]).newbyteorder("<")


def packed_records(
    cloud: Description,
    columns: Columns,
    columns_of: Callable[[Description], Columns],
    record: np.dtype[Any],
) -> Iterable[NDArray[Any]]:
    for part, own, blocks in cloud.blocks(columns, columns_of, WRITE_SIZE):
        for rows in blocks:
            records = np.empty(rows.stop - rows.start, record)
            records["x"], records["y"], records["z"] = part.coordinates(rows).T
            for name, values in own.items():
                records[name] = values[rows]
            yield records


def narrowed(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """In the type that other programs expect, if that changes no value."""
    if values.dtype.kind not in "iuf":
        return values
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        for part in (values[:_SAMPLE], values):
            cast = part.astype(dtype)
            if not ((cast == part) | ((cast != cast) & (part != part))).all():
                return values
    return cast


def _fields_of(columns: Columns) -> list[tuple[str, np.dtype[Any], tuple[int, ...]]]:
    return [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]


def _is_axis(name: str) -> bool:
    return name.lower() in ("x", "y", "z")
