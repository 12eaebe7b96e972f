"""Parses the rows of a table: with NumPy while they are plain numbers, and else cell by cell."""

import io
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import Contents, PointCloud
from nearfield.io._limits import MAX_HEADER_BYTES
from nearfield.io._names import Columns
from nearfield.io._text._layout import (
    MISSING,
    NUMBER,
    Layout,
    Line,
    as_count,
    cells_of,
    check_is_utf8,
    filled,
    find_layout,
    is_skipped,
    quoted,
)

_TYPES: dict[str, Any] = {"real": np.float64, "integer": np.int64, "text": np.dtypes.StringDType()}
_MAX_LINES = 50_000  # At a time: as Python strings they take many times the room of their points.


def read(file: BinaryIO, size: int) -> Contents:
    return Contents(_chunks(file, min(size, _MAX_LINES)))


def _chunks(file: BinaryIO, size: int) -> Iterator[PointCloud]:
    with io.TextIOWrapper(file, "utf-8-sig", "surrogateescape") as text:
        lines = enumerate(iter(lambda: text.readline(MAX_HEADER_BYTES + 1), ""), 1)
        layout, taken = find_layout(lines, is_pts=file.name.lower().endswith(".pts"))
        yield from _Parser(layout).chunks(chain(taken, lines), size)


class _Parser:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._count = layout.count
        self._found = 0  # Since the line with the count.

    def chunks(self, lines: Iterator[Line], size: int) -> Iterator[PointCloud]:
        is_first = True
        while (part := list(islice(lines, size))) or is_first:
            columns = self._plain(part) or self._cell_by_cell(part)
            points = np.stack([columns.pop(axis) for axis in "xyz"], axis=1)
            if len(points) or is_first:
                yield PointCloud(points, columns)
            is_first = False
        self._check_count()

    def _plain(self, lines: list[Line]) -> Columns | None:
        layout = self._layout
        ends = f" \n{layout.separator or ''}"
        rows = [row for _, text in lines if (row := text.rstrip(ends)).strip()]
        if not rows or set(layout.kinds) != {"real"}:
            return None
        if layout.decimal_comma:
            if layout.separator == "," or any("." in row for row in rows):
                return None
            rows = [row.replace(",", ".") for row in rows]
        try:
            matrix = np.loadtxt(rows, delimiter=layout.separator, comments=None, ndmin=2)
        except ValueError:
            return None
        if matrix.shape[1] != len(layout.names):
            return None
        self._found += len(matrix)
        return {name: column.copy() for name, column in zip(layout.names, matrix.T, strict=True)}

    def _cell_by_cell(self, lines: list[Line]) -> Columns:
        layout = self._layout
        width = len(layout.names)
        rows = []
        for line in lines:
            if is_skipped(line[1]):
                continue
            if self._count and as_count(line[1]) is not None:  # A .pts file's next scan.
                self._check_count()
                self._count, self._found = line, 0
                continue
            cells = cells_of(line, layout.separator)
            if not len(filled(cells)) <= width <= len(cells):
                raise ValueError(
                    f"line {line[0]}: expected {width} values, got {len(filled(cells))} in "
                    f"{quoted(line)}"
                )
            rows.append([self._value(line[0], i, cells[i]) for i in range(width)])
            self._found += 1
        columns: dict[str, NDArray[Any]] = {
            name: np.array([row[i] for row in rows], _TYPES[kind])
            for i, (name, kind) in enumerate(zip(layout.names, layout.kinds, strict=True))
        }
        return columns

    def _value(self, line: int, column: int, cell: str) -> float | int | str:
        name, kind = self._layout.names[column], self._layout.kinds[column]
        if kind == "text":
            check_is_utf8((line, cell))
            return cell
        if kind == "integer":
            if NUMBER.fullmatch(cell) and cell.lstrip("-").isdecimal() and abs(int(cell)) < 2**63:
                return int(cell)
            raise ValueError(f"line {line}: {name} must be a 64-bit integer, got {cell[:40]!r}")
        mark, other = ",." if self._layout.decimal_comma else ".,"
        if NUMBER.fullmatch(cell) and other not in cell:
            return float(cell.replace(",", "."))
        if cell.lower() in MISSING and name not in ("x", "y", "z"):
            return np.nan
        raise ValueError(f"line {line}: {name} must be a number like 1{mark}5, got {cell[:40]!r}")

    def _check_count(self) -> None:
        if self._count and (promised := as_count(self._count[1])) != self._found:
            raise ValueError(
                f"line {self._count[0]} promises {promised:,} points, but {self._found:,} follow it"
            )
