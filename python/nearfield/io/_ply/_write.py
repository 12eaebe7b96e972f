"""Writes binary PLY, under the names that CloudCompare and Open3D look for."""

from io import BytesIO
from typing import Any, BinaryIO

import numpy as np
import plyfile
from numpy.typing import NDArray

from nearfield.io import _color, _crs, _table
from nearfield.io._description import Conventions, Description, as_numbers, components
from nearfield.io._names import PLY_NORMAL, PLY_PREFIX, RGB, Columns, as_word
from nearfield.io._ply._elements import Elements

_NO_ELEMENTS = Elements([["format", "binary_little_endian"]], b"")


def _other(name: str, values: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """Readers take a channel's name to mean 8 bits."""
    if name.lower() in (*RGB, "alpha"):
        values = _table.narrowed(values, np.uint8)
        if values.dtype == np.uint8:
            return name.lower(), values
    is_bare = name.startswith(PLY_PREFIX) or values.dtype == object
    return as_word(name if is_bare else PLY_PREFIX + name), values


_CONVENTIONS = Conventions(
    color=lambda colors: _color.channels(_color.in_8_bits(colors)),
    normal=lambda normal: components(PLY_NORMAL, normal),
    other=_other,
    splits=True,
)


def check(cloud: Description, extension: str) -> None:
    _contents(cloud)


def write(file: BinaryIO, cloud: Description, extension: str) -> None:
    columns, lists, others, other_bytes = _contents(cloud)
    record = _table.record_type(np.float64, columns)
    count = cloud.count

    def described(records: NDArray[Any]) -> plyfile.PlyData:
        vertex = plyfile.PlyElement.describe(records, "vertex", dict.fromkeys(lists, "u4"), lists)
        return plyfile.PlyData([vertex], byte_order="<")

    magic, form, *vertex, end = described(
        np.broadcast_to(np.zeros(1, record), count)
    ).header.splitlines()
    # A comment such as PCL's "obj_info num_cols" describes the points as a whole.
    is_whole = cloud.details.size == count
    comments = [line for line in cloud.details.comments if is_whole or line.startswith("comment")]
    comments += [f"comment {line}" for line in _crs.as_comments(cloud.crs)]
    file.write(_table.header_bytes([magic, form, *comments, *vertex, *others, end]))
    for records in _table.packed_records(cloud, columns, lambda part: _contents(part)[0], record):
        if lists:  # plyfile takes a Python call per value, so it gets no other records.
            stream = BytesIO()
            described(records).write(stream)
            file.write(stream.getvalue().partition(b"\nend_header\n")[2])
        else:
            file.write(records.tobytes())
    file.write(other_bytes)


def _contents(cloud: Description) -> tuple[Columns, dict[str, str], list[str], bytes]:
    """The columns, the type of the items in those that are lists, and the other elements."""
    columns, lists = cloud.columns(_CONVENTIONS), {}
    for name, values in columns.items():
        shown = name.removeprefix(PLY_PREFIX)
        if values.dtype == object:
            lists[name] = _item_type(shown, values)
        else:
            columns[name] = _in_ply_type(shown, as_numbers(shown, values, "PLY"))
    others = cloud.details.structure or _NO_ELEMENTS
    return columns, lists, others.lines, others.little_endian


def _in_ply_type(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """PLY has no 64-bit integers."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return values
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    if -(2**31) <= low <= high < 2**31:
        return values.astype(np.int32)
    if -(2**53) <= low <= high <= 2**53:
        return values.astype(np.float64)
    raise ValueError(f"attribute {name!r} holds integers beyond 2^53, which PLY cannot store")


def _item_type(name: str, lists: NDArray[Any]) -> str:
    items = np.concatenate([np.empty(0, np.uint8), *map(np.ravel, lists)])
    if items.dtype.kind not in "iuf":
        raise ValueError(f"attribute {name!r} must hold numbers or lists of them in PLY")
    return _in_ply_type(name, items).dtype.str[1:]
