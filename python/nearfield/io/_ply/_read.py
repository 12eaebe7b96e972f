"""Reads the vertices of a PLY file, and sets its other elements aside."""

import mmap
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io import _crs, _table
from nearfield.io._cloud import Contents, Details, Reading, spans
from nearfield.io._limits import check_field_count, check_only_padding, check_room
from nearfield.io._ply._elements import CUT_SHORT, Elements, Header, binary_bounds, parse


def read(file: BinaryIO, reading: Reading) -> Contents:
    header, comments = _read_header(file)
    crs, others = _crs.from_comments(comments, "comment")
    details = Details(comments=others)
    body = _Body(file, header)
    chunks = (
        replace(_table.to_cloud(_table.columns_of(records)), crs=crs, details=details)
        for records in body.vertices(reading.size)
    )
    return Contents(chunks, body.is_text and _table.declares_float32(body.record), body.others)


class _Body:
    def __init__(self, file: BinaryIO, header: Header) -> None:
        starts = [line for line, words in enumerate(header) if words[0] == "element"]
        names = [header[start][1] for start in starts]
        if "vertex" not in names:
            raise ValueError("the header has no 'vertex' element")
        self._at = names.index("vertex")
        first, last = [*starts, len(header)][self._at : self._at + 2]
        check_field_count(last - first - 1)
        self._own_header = header[: starts[0]] + header[first:last]
        self._other_header = header[:first] + header[last:]

        self._file = file
        self._counts = [int(header[start][2]) for start in starts]
        self._count = self._counts[self._at]
        # With every count at zero, plyfile describes the records without allocating for them.
        self._layout = parse([[*w[:2], "0"] if w[0] == "element" else w for w in header])
        self.is_text: bool = self._layout.text
        self.record: np.dtype[Any] = self._layout["vertex"].dtype(self._layout.byte_order)
        if not self.record.names:
            raise ValueError("the 'vertex' element has no properties")
        self._check_room()
        self._bounds = [file.tell()]  # Of the elements, as far as they have been found.

    def vertices(self, size: int) -> Iterator[NDArray[Any]]:
        return self._from_text(size) if self.is_text else self._from_binary(size)

    def others(self) -> Elements | None:
        if len(self._counts) == 1:
            return None
        before, after = self._bytes(0, self._at), self._bytes(self._at + 1, len(self._counts))
        return Elements(self._other_header, before + after)

    def _from_text(self, size: int) -> Iterator[NDArray[Any]]:
        lines = filter(bytes.strip, self._file)
        for at, count in enumerate(self._counts):
            if at != self._at:
                if sum(1 for _ in islice(lines, count)) < count:
                    raise ValueError(CUT_SHORT)
            elif self.record.hasobject:
                yield from self._with_lists(b"".join(islice(lines, count)), size)
            else:
                yield from _table.text_records(lines, self.record, count, size)
            self._bounds.append(self._file.tell())
        _table.check_no_more_lines(lines, self._count)

    def _from_binary(self, size: int) -> Iterator[NDArray[Any]]:
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            self._bounds = binary_bounds(self._layout, self._counts, data, self._bounds[0])
            end = len(data)
        shortest = self._shortest(self._layout["vertex"])
        check_only_padding(self._file, self._bounds[-1], end, shortest, self._count)
        if self.record.hasobject:
            return self._with_lists(self._bytes(self._at, self._at + 1), size)
        self._file.seek(self._bounds[self._at])
        return _table.binary_records(self._file, self.record, self._count, size)

    def _with_lists(self, data: bytes, size: int) -> Iterator[NDArray[Any]]:
        """plyfile takes a Python call per value, so it gets only the records of varying layout."""
        header = [_with_double_axes(w) if self.is_text else w for w in self._own_header]
        whole = parse(header, data)["vertex"].data
        return (whole[rows] for rows in spans(len(whole), size))

    def _bytes(self, first: int, last: int) -> bytes:
        self._file.seek(self._bounds[first])
        return self._file.read(self._bounds[last] - self._bounds[first])

    def _shortest(self, element: Any) -> int:
        """A value in text is a digit and a space at least. An empty list is only its length."""
        types = (getattr(p, "len_dtype", p.val_dtype) for p in element.properties)
        return max(sum(2 if self.is_text else np.dtype(name).itemsize for name in types), 1)

    def _check_room(self) -> None:
        """Refuses counts that the file cannot hold even with the shortest possible records."""
        size = _table.bytes_left(self._file) + self.is_text  # The last line need not end.
        for element, count in zip(self._layout.elements, self._counts, strict=True):
            if element.name == "vertex":
                check_room(count, size // self._shortest(element))
            size -= count * self._shortest(element)
        if size < 0:
            raise ValueError(CUT_SHORT)


def _read_header(file: BinaryIO) -> tuple[Header, list[str]]:
    """Comments are apart. They often hold paths, and plyfile refuses any that is not ASCII."""
    lines = _table.header_lines(file)
    if next(lines, None) != "ply":
        raise ValueError("not a PLY file: the first line must be 'ply'")
    header: Header = []
    comments: list[str] = []
    for line in lines:
        words = line.split()
        if words == ["end_header"]:
            return header, comments
        if words[0] == "element" and not (len(words) == 3 and words[2].isdecimal()):
            raise ValueError(f"expected 'element NAME COUNT', got {line!r}")
        if words[0] in ("comment", "obj_info"):
            comments.append(line)
        else:
            header.append(words)
    raise ValueError("the header has no 'end_header' line")


def _with_double_axes(words: list[str]) -> list[str]:
    is_axis = words[0] == "property" and len(words) == 3 and words[2].lower() in ("x", "y", "z")
    return ["property", "double", words[2]] if is_axis else words
