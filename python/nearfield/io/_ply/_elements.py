"""The elements of a PLY file as runs of bytes, which faces and the like are kept as."""

import mmap
import re
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO

import numpy as np
import plyfile

Header = list[list[str]]  # The words of each line.

CUT_SHORT = "the header promises more than the file holds: it is cut short or damaged"


@dataclass(frozen=True)
class Elements:
    """All but the vertices. They are only parsed if they have to change their encoding."""

    header: Header  # With the line of the format.
    body: bytes

    @property
    def lines(self) -> list[str]:
        return [" ".join(words) for words in self.header if words[0] != "format"]

    @cached_property
    def little_endian(self) -> bytes:
        if ["format", "binary_little_endian"] in (words[:2] for words in self.header):
            return self.body
        stream = BytesIO()
        plyfile.PlyData(parse(self.header, self.body).elements, byte_order="<").write(stream)
        return stream.getvalue().partition(b"\nend_header\n")[2]


def parse(header: Header, body: bytes = b"") -> plyfile.PlyData:
    text = "\n".join(["ply", *map(" ".join, header), "end_header\n"])
    if ["format", "ascii"] in (words[:2] for words in header):
        # plyfile takes neither an empty line nor 200.00 for an integer.
        body = b"\n".join(line for line in body.splitlines() if line.strip())
        body = re.sub(rb"\.(?<=\d\.)0*(?!\S)", b"", body)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "loadtxt: input contained no data")  # An empty list.
            return plyfile.PlyData.read(BytesIO(text.encode("ascii", "replace") + body), mmap=False)
    except plyfile.PlyHeaderParseError as error:
        line = " ".join([["ply"], *header, ["end_header"]][error.line - 1])
        raise ValueError(f"bad header line {line!r}: {error.message}") from error
    except (plyfile.PlyParseError, OverflowError) as error:
        raise ValueError(f"the data do not match the header: {error}") from error


def binary_bounds(
    layout: plyfile.PlyData, counts: Sequence[int], data: mmap.mmap, start: int
) -> list[int]:
    """Where each element starts, and the last one ends."""
    # In most meshes all faces are alike, and then the first tells that the file adds up.
    for walks in (False, True):
        bounds = [start]
        try:
            for element, count in zip(layout.elements, counts, strict=True):
                steps = _steps(element, layout.byte_order)
                at = bounds[-1]
                if walks and any(length for length, _ in steps):
                    bounds.append(_after(steps, data, at, count))
                else:
                    bounds.append(at + count * (_after(steps, data, at, min(count, 1)) - at))
        except (struct.error, OverflowError):
            continue
        if bounds[-1] == len(data) or (walks and bounds[-1] < len(data)):
            return bounds
    raise ValueError(CUT_SHORT)


def _steps(element: plyfile.PlyElement, order: str) -> list[tuple[struct.Struct | None, int]]:
    """For each property, how to read its length if it is a list, and the size of a value."""
    return [
        (
            struct.Struct(order + {1: "B", 2: "H", 4: "I", 8: "Q"}[np.dtype(p.len_dtype).itemsize])
            if isinstance(p, plyfile.PlyListProperty)
            else None,
            np.dtype(p.val_dtype).itemsize,
        )
        for p in element.properties
    ]


def _after(
    steps: list[tuple[struct.Struct | None, int]], data: mmap.mmap, at: int, count: int
) -> int:
    for _ in range(count):
        for length, size in steps:
            at += size if length is None else length.size + size * length.unpack_from(data, at)[0]
    return at
