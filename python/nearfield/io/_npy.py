"""NumPy's format: a matrix whose first columns are x, y and z, or records with those names."""

import tokenize
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from nearfield.io import _table
from nearfield.io._cloud import Contents, PointCloud, spans
from nearfield.io._limits import MAX_HEADER_BYTES, check_field_count, check_header_size
from nearfield.io._names import Columns, distinct, require_numbers


def read(file: BinaryIO, size: int) -> Contents:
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
    return Contents(_chunks(file, len(array), size))


def write(file: BinaryIO, cloud: PointCloud, extension: str) -> None:
    count, axis = len(cloud.points), _table.file_points(cloud, slice(0)).dtype
    columns = distinct(
        (name.encode("ascii", "backslashreplace").decode() or "unnamed", _fixed_width(values))
        for name, values in cloud.attributes.items()
    )
    require_numbers({n: v for n, v in columns.items() if v.dtype.kind != "U"}, "NPY")
    record = _table.record_type(axis, columns)
    dtype, shape = (record, (count,)) if columns else (record["x"], (count, 3))
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_2_0(file, header)
    for records in _table.packed_records(cloud, columns, record):
        file.write(records.tobytes())


def _mapped(file: BinaryIO) -> np.ndarray[Any, Any]:
    """Mapping allocates nothing, refuses pickles, and checks the shape against the file's size."""
    try:
        with np.errstate(over="raise"):
            return np.asarray(npy.open_memmap(file.name, "r", max_header_size=MAX_HEADER_BYTES))
    except (ArithmeticError, SyntaxError, TypeError, ValueError, tokenize.TokenError) as error:
        raise ValueError(f"cut short, damaged or not plain numbers: {error}") from error


def _chunks(file: BinaryIO, count: int, size: int) -> Iterator[PointCloud]:
    for rows in spans(count, size):
        part = _mapped(file)[rows]  # Anew, or all pages that were read would stay in this process.
        yield _table.to_cloud(_table.columns_of(part) or _numbered(part))


def _numbered(matrix: np.ndarray[Any, Any]) -> Columns:
    names = [*"xyz", *(f"column{i + 1}" for i in range(3, matrix.shape[1]))]
    return dict(zip(names, matrix.T, strict=True))


def _fixed_width(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    if values.dtype.kind != "T":
        return values
    return values.astype(f"U{np.strings.str_len(values).max(initial=1)}")
