"""NumPy's format: a matrix whose first columns are x, y and z, or records with those names."""

import math
import os
import tokenize
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nearfield.io import _table
from nearfield.io._cloud import Contents, PointCloud, Reading, spans
from nearfield.io._columns import check_has_no_point_numbers, filled_up, named_columns
from nearfield.io._description import Conventions, Description, as_numbers
from nearfield.io._limits import (
    MAX_HEADER_BYTES,
    check_field_count,
    check_header_size,
    check_only_padding,
)
from nearfield.io._names import Columns

_SAMPLE_ROWS = 1000
_CONVENTIONS = Conventions(
    color=None,
    normal=lambda normal: {"normal": normal},
    other=lambda name, values: (name or "unnamed", values),
    splits=False,
)


class _Ascii(list[Any]):
    """Fields whose names are escaped in the header, which is Python's syntax in Latin-1."""

    def __repr__(self) -> str:
        return ascii(list(self))


def read(file: BinaryIO, reading: Reading) -> Contents:
    start = file.read(12)
    if not start.startswith(npy.MAGIC_PREFIX):
        raise ValueError("not an NPY file: it must start with '\\x93NUMPY'")
    check_header_size(int.from_bytes(start[8:10] if start[6:7] == b"\1" else start[8:], "little"))
    array = _mapped(file)
    is_table = array.ndim == 1 and array.dtype.names
    if not (is_table or (array.ndim == 2 and array.shape[1] >= 3 and array.dtype.kind in "iuf")):
        raise ValueError(
            "expected numbers of shape (N, 3) or wider, or records with x, y and z, "
            f"got {array.dtype} {array.shape}"
        )
    check_field_count(len(array.dtype.names or ()) or array.shape[1])
    end = os.fstat(file.fileno()).st_size
    record = array.itemsize * math.prod(array.shape[1:])
    check_only_padding(file, array.offset + array.nbytes, end, record, len(array))
    return Contents(_chunks(file, len(array), _names(array, reading), reading.size))


def check(cloud: Description, extension: str) -> None:
    _columns(cloud)


def write(file: BinaryIO, cloud: Description, extension: str) -> None:
    count, columns = cloud.count, _columns(cloud)
    record = _table.record_type(cloud.coordinates(slice(0)).dtype, columns)
    descr, shape = (_Ascii(record.descr), (count,)) if columns else (record["x"].str, (count, 3))
    npy.write_array_header_2_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    for records in _table.packed_records(cloud, columns, _columns, record):
        file.write(records.tobytes())


def check_is_not_numbered(matrix: NDArray[Any]) -> None:
    first, *others = np.asarray(matrix[:_SAMPLE_ROWS, :4]).T
    check_has_no_point_numbers(first, [bool((v > np.floor(v)).any()) for v in others])


def _columns(cloud: Description) -> Columns:
    return {name: _storable(name, v) for name, v in cloud.columns(_CONVENTIONS).items()}


def _storable(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "T":
        return values.astype(f"U{np.strings.str_len(values).max(initial=1)}")
    return values if values.dtype.kind == "U" else as_numbers(name, values, "NPY")


def _mapped(file: BinaryIO) -> np.memmap[Any, Any]:
    """Mapping allocates nothing, refuses pickles, and checks the shape against the file's size."""
    try:
        with np.errstate(over="raise"):
            return npy.open_memmap(file.name, "r", max_header_size=MAX_HEADER_BYTES)
    except (ArithmeticError, SyntaxError, TypeError, ValueError, tokenize.TokenError) as error:
        raise ValueError(f"cut short, damaged or not plain numbers: {error}") from error


def _names(array: NDArray[Any], reading: Reading) -> list[str] | None:
    """Of a matrix's columns. Records have their own."""
    if array.dtype.names:
        if reading.columns is not None:
            raise ValueError("its records name their own columns")
        return None
    if reading.columns is None:
        check_is_not_numbered(array)
    return filled_up(reading.columns or "xyz", array.shape[1])


def _chunks(file: BinaryIO, count: int, names: list[str] | None, size: int) -> Iterator[PointCloud]:
    for rows in spans(count, size):
        # Mapped anew, or all pages that were read would stay in this process.
        part = np.asarray(_mapped(file)[rows])
        if names is None:
            yield _table.to_cloud(_table.columns_of(part))
        else:
            yield _table.to_cloud(named_columns(names, part))
