"""PCD, the Point Cloud Library's format, through pypcd4."""

import math
import struct
from collections.abc import Iterable
from io import BufferedReader, BytesIO
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from pypcd4 import pypcd4

from nearfield.io import _table
from nearfield.io._cloud import Contents, PointCloud, spans
from nearfield.io._limits import check_field_count, check_room
from nearfield.io._names import PCL_NORMAL, Columns, as_word, distinct, require_numbers

_TYPES = {"F4", "F8", "I1", "I2", "I4", "I8", "U1", "U2", "U4", "U8"}
_PADDING = "_"
_LZF_MAX_RATIO = 88  # Three bytes can stand for 264.


class _Header(NamedTuple):
    record: np.dtype[Any]  # A padding field's name starts with a space, which no other can.
    points: int
    encoding: str


def read(file: BinaryIO, size: int) -> Contents:
    record, points, encoding = _read_header(file)
    parts: Iterable[Columns]
    if points == 0:
        parts = [_table.columns_of(np.empty(0, record))]
    elif encoding == "ascii":
        # A digit is 8 bytes at most.
        check_room(points, _table.bytes_left(file) * 8 // record.itemsize)
        lines = filter(bytes.strip, file)
        parts = map(_table.columns_of, _table.text_records(lines, record, points, size))
    elif encoding == "binary":
        parts = map(_table.columns_of, _table.binary_records(file, record, points, size))
    else:
        whole = _decompress(file, record, points)
        parts = ({name: whole[name][rows] for name in whole} for rows in spans(points, size))
    names = [name for name in record.names or () if not name.startswith(" ")]
    chunks = (_table.to_cloud({name: columns[name] for name in names}) for columns in parts)
    return Contents(chunks, encoding == "ascii" and _table.declares_float32(record))


def write(file: BinaryIO, cloud: PointCloud, extension: str) -> None:
    require_numbers(cloud.attributes, "PCD")
    fields: list[tuple[str, NDArray[Any]]] = []
    for name, values in cloud.attributes.items():
        is_normal = name == "normal" and values.shape[1:] == (3,)
        fields += zip(PCL_NORMAL, values.T, strict=True) if is_normal else [(as_word(name), values)]
    columns = distinct(fields)
    check_field_count(3 + len(columns))
    record = _table.record_type(_table.file_points(cloud, slice(0)).dtype, columns)
    names = record.names or ()
    metadata = pypcd4.MetaData(
        fields=names,
        size=tuple(record[name].base.itemsize for name in names),
        type=cast(Any, tuple(record[name].base.kind.upper() for name in names)),
        count=tuple(math.prod(record[name].shape) for name in names),
        points=len(cloud.points),
        width=len(cloud.points),
    )
    file.write(metadata.compose_header(pypcd4.Encoding.BINARY).encode())
    for records in _table.packed_records(cloud, columns, record):
        file.write(records.tobytes())


def _read_header(file: BinaryIO) -> _Header:
    """pypcd4's own parser refuses COUNT 0, lower-case types and versions before 0.7."""
    entries: dict[str, list[str]] = {}
    for key, *values in _table.header_lines(file):
        entries[key.upper()] = values
        if key.upper() == "DATA":
            break
    for key in ("FIELDS", "SIZE", "TYPE", "DATA"):
        if not entries.get(key):
            raise ValueError(f"not a PCD file: the header has no {key} line")

    encoding = entries["DATA"][0].lower()
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise ValueError(f"DATA must be ascii, binary or binary_compressed, got {encoding!r}")
    return _Header(_record_type(entries), _point_count(entries), encoding)


def _numbers(entries: dict[str, list[str]], key: str, length: int) -> list[int]:
    words = entries.get(key, ["1"] * length)
    if len(words) != length or not all(word.isdecimal() for word in words):
        raise ValueError(f"{key} must be {length} whole number(s), got {' '.join(words)!r}")
    return [int(word) for word in words]


def _record_type(entries: dict[str, list[str]]) -> np.dtype[Any]:
    names, letters = entries["FIELDS"], entries["TYPE"]
    check_field_count(len(names))
    if len(letters) != len(names):
        raise ValueError(f"TYPE must be {len(names)} letters, got {' '.join(letters)!r}")
    sizes, counts = (_numbers(entries, key, len(names)) for key in ("SIZE", "COUNT"))

    fields: list[tuple[str, str, tuple[int, ...]]] = []
    for name, letter, size, count in zip(names, letters, sizes, counts, strict=True):
        if count == 0:
            continue
        code = f"{letter.upper()}{size}"
        if code not in _TYPES:
            raise ValueError(f"field {name} has TYPE {letter} and SIZE {size}, which is no number")
        label = f" {len(fields)}" if name == _PADDING else name
        fields.append((label, f"<{code.lower()}", () if count == 1 else (count,)))
    if not fields:
        raise ValueError("every field has COUNT 0")
    return np.dtype(fields)


def _point_count(entries: dict[str, list[str]]) -> int:
    counts = set()
    if "POINTS" in entries:
        counts.add(_numbers(entries, "POINTS", 1)[0])
    if "WIDTH" in entries:
        counts.add(_numbers(entries, "WIDTH", 1)[0] * _numbers(entries, "HEIGHT", 1)[0])
    if len(counts) != 1:
        raise ValueError(f"POINTS and WIDTH x HEIGHT must give one count, got {sorted(counts)}")
    return counts.pop()


def _decompress(file: BinaryIO, record: np.dtype[Any], points: int) -> Columns:
    """A compressed file holds one field of all points after another."""
    body = file.read()
    packed, size = struct.unpack("<II", body[:8].ljust(8, b"\0"))
    if packed > len(body) - 8:
        raise ValueError("the compressed points are cut short")
    check_room(points, min(size, packed * _LZF_MAX_RATIO) // record.itemsize)
    if size != points * record.itemsize:
        raise ValueError(f"{points:,} points of these fields do not fill the {size:,} bytes stored")

    # pypcd4 is asked for plain bytes, because it transposes fields with a COUNT above 1.
    as_bytes = f"FIELDS bytes\nSIZE 1\nTYPE U\nCOUNT 1\nWIDTH {size}\nPOINTS {size}\n"
    stream = BytesIO(f"{as_bytes}DATA binary_compressed\n".encode() + body)
    try:
        data = pypcd4.PointCloud.from_fileobj(BufferedReader(stream)).pc_data["bytes"]
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError("the compressed points are damaged") from error
    return {
        name: np.frombuffer(data, field, points, offset * points)
        for name, (field, offset, *_) in (record.fields or {}).items()
    }
