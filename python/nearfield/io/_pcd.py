"""PCD, the Point Cloud Library's format, through pypcd4."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BufferedReader, BytesIO
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from pypcd4 import pypcd4

from nearfield.io import _color, _crs, _table
from nearfield.io._cloud import Contents, Details, Reading, spans
from nearfield.io._description import Conventions, Description, as_numbers, components
from nearfield.io._limits import check_field_count, check_only_padding, check_room
from nearfield.io._names import PCL_NORMAL, Columns, as_word, key
from nearfield.io._precision import fits_float32

_TYPES = {"F4", "F8", "I1", "I2", "I4", "I8", "U1", "U2", "U4", "U8"}
_PADDING = "_"
_LZF_MAX_RATIO = 88  # Three bytes can stand for 264.
_NO_VIEWPOINT = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


def _in_float32(normal: NDArray[Any]) -> NDArray[Any]:
    """Which loses nothing of a direction, and is all that PCL and Open3D take."""
    with np.errstate(over="ignore"):
        return normal.astype(np.float32, copy=False)


def _other(name: str, values: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """PCL only finds an intensity that is a float."""
    is_intensity = key(name) == "intensity"
    return as_word(name), _table.narrowed(values, np.float32) if is_intensity else values


_CONVENTIONS = Conventions(
    color=lambda colors: {"rgb": _color.packed(colors)},
    normal=lambda normal: components(PCL_NORMAL, _in_float32(normal)),
    other=_other,
    splits=False,
)


class _Header(NamedTuple):
    record: np.dtype[Any]  # A padding field's name starts with a space, which no other can.
    points: int
    encoding: str
    rows: int
    viewpoint: tuple[float, ...]
    comments: list[str]


class _Notes(NamedTuple):
    viewpoint: tuple[float, ...] = _NO_VIEWPOINT
    has_doubles: bool = False  # For the coordinates.


def read(file: BinaryIO, reading: Reading) -> Contents:
    header = _read_header(file)
    crs, comments = _crs.from_comments(header.comments, "#")
    is_float32 = _table.declares_float32(header.record)
    details = Details(comments=comments, notes=_Notes(header.viewpoint, not is_float32))
    names = [name for name in header.record.names or () if not name.startswith(" ")]
    chunks = (
        replace(_table.to_cloud({name: part[name] for name in names}), crs=crs, details=details)
        for part in _parts(file, header, reading.size)
    )
    return Contents(chunks, is_float32 and header.encoding == "ascii", lambda: header.rows)


def check(cloud: Description, extension: str) -> None:
    _columns(cloud)


def write(file: BinaryIO, cloud: Description, extension: str) -> None:
    columns = _columns(cloud)
    record = _table.record_type(_axis_type(cloud), columns)
    names = record.names or ()
    rows = cloud.details.structure or 1
    metadata = pypcd4.MetaData.model_construct(
        fields=names,
        size=tuple(record[name].base.itemsize for name in names),
        type=cast(Any, tuple(record[name].base.kind.upper() for name in names)),
        count=tuple(math.prod(record[name].shape) for name in names),
        points=cloud.count,
        width=cloud.count // rows,
        height=rows,
        viewpoint=(cloud.details.notes or _Notes()).viewpoint,
    )
    comments = [*cloud.details.comments, *(f"# {line}" for line in _crs.as_comments(cloud.crs))]
    header = metadata.compose_header(pypcd4.Encoding.BINARY).rstrip()
    file.write(_table.header_bytes([*comments, header]))
    for records in _table.packed_records(cloud, columns, _columns, record):
        file.write(records.tobytes())


def _columns(cloud: Description) -> Columns:
    return {name: as_numbers(name, v, "PCD") for name, v in cloud.columns(_CONVENTIONS).items()}


def _axis_type(cloud: Description) -> type[np.floating[Any]]:
    """PCL's point types and Open3D only take float32, so doubles are for points that need them."""
    points = cloud.coordinates()
    has_doubles = (cloud.details.notes or _Notes()).has_doubles
    if points.dtype == np.float32 or has_doubles:  # A file's own doubles lose no digit.
        return _table.narrowed(points, np.float32).dtype.type
    return np.float32 if fits_float32(points) else np.float64


def _parts(file: BinaryIO, header: _Header, size: int) -> Iterator[Columns]:
    record, points = header.record, header.points
    start, left = file.tell(), _table.bytes_left(file)
    if header.encoding == "ascii":
        check_room(points, left * 8 // record.itemsize)  # A digit is 8 bytes at most.
        lines = filter(bytes.strip, file)
        yield from map(_table.columns_of, _table.text_records(lines, record, points, size))
        _table.check_no_more_lines(lines, points)
    elif header.encoding == "binary" or points == 0:
        # PCL pads a file with zeros.
        end = start + points * record.itemsize
        check_only_padding(file, end, start + left, record.itemsize, points)
        file.seek(start)
        yield from map(_table.columns_of, _table.binary_records(file, record, points, size))
    else:
        whole = _decompress(file, record, points)
        yield from ({name: whole[name][rows] for name in whole} for rows in spans(points, size))


def _read_header(file: BinaryIO) -> _Header:
    """pypcd4's own parser refuses COUNT 0, lower-case types and versions before 0.7."""
    entries: dict[str, list[str]] = {}
    comments = []
    for line in _table.header_lines(file):
        word, *values = line.split()
        entries[word.upper()] = values
        if word.startswith("#"):
            comments.append(line)
        elif word.upper() == "DATA":
            break
    for word in ("FIELDS", "SIZE", "TYPE", "DATA"):
        if not entries.get(word):
            raise ValueError(f"not a PCD file: the header has no {word} line")

    encoding = entries["DATA"][0].lower()
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise ValueError(f"DATA must be ascii, binary or binary_compressed, got {encoding!r}")
    record, points = _record_type(entries), _point_count(entries)
    rows = _numbers(entries, "HEIGHT", 1)[0] if "WIDTH" in entries else 1
    return _Header(record, points, encoding, rows, _viewpoint(entries), comments)


def _viewpoint(entries: dict[str, list[str]]) -> tuple[float, ...]:
    words = entries.get("VIEWPOINT")
    with suppress(ValueError):
        if len(viewpoint := tuple(map(float, words or _NO_VIEWPOINT))) == len(_NO_VIEWPOINT):
            return viewpoint
    raise ValueError(f"VIEWPOINT must be 7 numbers, got {' '.join(words or ())!r}")


def _numbers(entries: dict[str, list[str]], entry: str, length: int) -> list[int]:
    words = entries.get(entry, ["1"] * length)
    if len(words) != length or not all(word.isdecimal() for word in words):
        raise ValueError(f"{entry} must be {length} whole number(s), got {' '.join(words)!r}")
    return [int(word) for word in words]


def _record_type(entries: dict[str, list[str]]) -> np.dtype[Any]:
    names, letters = entries["FIELDS"], entries["TYPE"]
    check_field_count(len(names))
    if len(letters) != len(names):
        raise ValueError(f"TYPE must be {len(names)} letters, got {' '.join(letters)!r}")
    sizes, counts = (_numbers(entries, entry, len(names)) for entry in ("SIZE", "COUNT"))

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
