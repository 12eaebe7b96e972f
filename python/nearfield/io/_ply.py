"""The vertices of a PLY file, through plyfile."""

from collections.abc import Iterable
from io import BytesIO
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import plyfile
from numpy.typing import NDArray

from nearfield.io import _table
from nearfield.io._cloud import Contents, PointCloud, spans
from nearfield.io._limits import check_field_count, check_room
from nearfield.io._names import PLY_NORMAL, as_word, distinct, require_numbers, single_columns


def read(file: BinaryIO, size: int) -> Contents:
    header, more_follows = _read_header(file)
    check_field_count(sum(words[0] == "property" for words in header))
    counts = [int(words[2]) for words in header if words[0] == "element"]
    # With every count at zero, plyfile describes the records without allocating for them.
    layout = _parse([[*words[:2], "0"] if words[0] == "element" else words for words in header])
    record = layout["vertex"].dtype(layout.byte_order)
    if not record.names:
        raise ValueError("the 'vertex' element has no properties")
    _check_room(layout, counts, _table.bytes_left(file))

    parts: Iterable[NDArray[Any]]
    if layout.text and not record.hasobject:
        filled = filter(bytes.strip, file)
        lines = islice(filled, sum(counts[:-1]), sum(counts) if more_follows else None)
        parts = _table.text_records(lines, record, counts[-1], size)
    elif len(counts) == 1 and not record.hasobject:
        parts = _table.binary_records(file, record, counts[-1], size)
    else:
        # plyfile takes a Python call per value, so it gets only the records of varying layout.
        if layout.text:
            header = [_with_double_axes(words) for words in header]
        whole = _parse(header, file.read())["vertex"].data
        parts = (whole[rows] for rows in spans(len(whole), size))
    chunks = map(_table.to_cloud, map(_table.columns_of, parts))
    return Contents(chunks, layout.text and _table.declares_float32(record))


def write(file: BinaryIO, cloud: PointCloud, extension: str) -> None:
    columns = distinct(
        (as_word(name), _in_ply_type(name, values))
        for name, values in single_columns(cloud.attributes, PLY_NORMAL)
    )
    lists = {name: _item_type(name, v) for name, v in columns.items() if v.dtype == object}
    require_numbers({name: v for name, v in columns.items() if name not in lists}, "PLY")
    record = _table.record_type(np.float64, columns)

    def described(records: NDArray[Any]) -> plyfile.PlyData:
        lengths = dict.fromkeys(lists, "u4")
        vertex = plyfile.PlyElement.describe(records, "vertex", lengths, lists)
        return plyfile.PlyData([vertex], byte_order="<")

    count = len(cloud.points)
    if lists:
        (whole,) = _table.packed_records(cloud, columns, record, max(count, 1))
        described(whole).write(file)
        return
    # plyfile would take all records at once, which is the whole cloud a second time.
    file.write(f"{described(np.broadcast_to(np.zeros(1, record), count)).header}\n".encode())
    for records in _table.packed_records(cloud, columns, record):
        file.write(records.tobytes())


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


def _read_header(file: BinaryIO) -> tuple[list[list[str]], bool]:
    """The header up to the last vertex property, and whether it goes on to faces or the like."""
    lines = _table.header_lines(file)
    if next(lines, None) != ["ply"]:
        raise ValueError("not a PLY file: the first line must be 'ply'")
    header: list[list[str]] = []
    for words in lines:
        if words == ["end_header"]:
            break
        if words[0] == "element" and not (len(words) == 3 and words[2].isdecimal()):
            raise ValueError(f"expected 'element NAME COUNT', got {' '.join(words)!r}")
        # Comments often hold paths, and plyfile refuses any that is not ASCII.
        if words[0] not in ("comment", "obj_info"):
            header.append(words)
    else:
        raise ValueError("the header has no 'end_header' line")

    starts = [line for line, words in enumerate(header) if words[0] == "element"]
    for start, end in zip(starts, [*starts[1:], len(header)], strict=False):
        if header[start][1] == "vertex":
            return header[:end], end < len(header)
    raise ValueError("the header has no 'vertex' element")


def _parse(header: list[list[str]], body: bytes = b"") -> plyfile.PlyData:
    text = "\n".join(["ply", *map(" ".join, header), "end_header\n"])
    try:
        return plyfile.PlyData.read(BytesIO(text.encode("ascii", "replace") + body), mmap=False)
    except plyfile.PlyHeaderParseError as error:
        line = " ".join([["ply"], *header, ["end_header"]][error.line - 1])
        raise ValueError(f"bad header line {line!r}: {error.message}") from error
    except (plyfile.PlyParseError, OverflowError) as error:
        raise ValueError(f"the points do not match the header: {error}") from error


def _check_room(layout: plyfile.PlyData, counts: list[int], size: int) -> None:
    """Refuses counts that `size` bytes cannot hold even with the shortest possible records."""
    if layout.text:
        size += 1  # The last line need not end.
    for element, count in zip(layout.elements, counts, strict=True):
        # A value in text is a digit and a space at least. An empty list is only its length.
        shortest = sum(
            2 if layout.text else np.dtype(getattr(p, "len_dtype", p.val_dtype)).itemsize
            for p in element.properties
        )
        if element.name == "vertex":
            check_room(count, size // max(shortest, 1))
        size -= count * max(shortest, 1)
    if size < 0:
        raise ValueError("the header promises more than the file holds: it is cut short or damaged")


def _with_double_axes(words: list[str]) -> list[str]:
    is_axis = words[0] == "property" and len(words) == 3 and words[2].lower() in ("x", "y", "z")
    return ["property", "double", words[2]] if is_axis else words
