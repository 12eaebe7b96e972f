"""The vertices of a PLY file, through plyfile."""

from io import BytesIO
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import plyfile
from numpy.typing import NDArray

from nearfield.io._cloud import PointCloud
from nearfield.io._table import bytes_left, check_room, header_lines, read_text, to_cloud


def read(file: BinaryIO) -> PointCloud:
    header, more_follows = _read_header(file)
    counts = [int(words[2]) for words in header if words[0] == "element"]
    # With every count at zero, plyfile describes the records without allocating for them.
    layout = _parse([[*words[:2], "0"] if words[0] == "element" else words for words in header])
    vertex = layout["vertex"]
    _check_room(layout, counts, bytes_left(file))

    records: NDArray[Any]
    if layout.text and not vertex.dtype().hasobject:
        filled = filter(bytes.strip, file)
        lines = islice(filled, sum(counts[:-1]), sum(counts) if more_follows else None)
        records = read_text(lines, vertex.dtype(), counts[-1])
    elif len(counts) == 1 and not vertex.dtype().hasobject:
        records = np.fromfile(file, vertex.dtype(layout.byte_order), counts[-1])
    else:
        # plyfile takes a Python call per value, so it gets only the records of varying layout.
        if layout.text:
            header = [_with_double_axes(words) for words in header]
        records = _parse(header, file.read())["vertex"].data
    return to_cloud({name: records[name] for name in records.dtype.names or ()}, vertex.dtype())


def _read_header(file: BinaryIO) -> tuple[list[list[str]], bool]:
    """The header up to the last vertex property, and whether it goes on to faces or the like."""
    lines = header_lines(file)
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
