"""Parses the rows of a table: with NumPy while they are plain numbers, and else cell by cell."""

import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import Contents, Details, PointCloud, Reading
from nearfield.io._columns import HOW_TO_NAME
from nearfield.io._names import Columns
from nearfield.io._text._cells import (
    MISSING,
    NUMBER,
    as_count,
    blocks_of,
    cells_of,
    check_is_decoded,
    filled,
    is_skipped,
    lines_of,
    quoted,
    undecodable,
    unescaped,
)
from nearfield.io._text._kinds import Census
from nearfield.io._text._layout import Layout, find_layout

_MAX_LINES = 50_000  # At a time: as Python strings they take many times the room of their points.
_BLOCK = 1 << 15  # Characters. Passes over so few stay in the processor's cache.
_ONLY_DIGITS = re.compile(r"[-+.eE0-9]*")


def read(file: BinaryIO, reading: Reading) -> Contents:
    spelling = partial(_spelling, Path(file.name).absolute(), reading)
    return Contents(_chunks(file, reading), spelling=spelling)


def _spelling(path: Path, reading: Reading, names: Collection[str]) -> Columns:
    """Read again on demand, since few clouds go back into a table. The file may be gone by then."""
    with suppress(OSError, ValueError), path.open("rb") as file:
        parts = [
            {name: cells for name, cells in chunk.attributes.items() if name in names}
            for chunk in _chunks(file, reading, names)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {}


def _chunks(
    file: BinaryIO, reading: Reading, as_text: Collection[str] = ()
) -> Iterator[PointCloud]:
    """In two passes, because every chunk must have the types that the last row may call for."""
    with io.TextIOWrapper(file, reading.encoding or "utf-8", "surrogateescape") as text:
        try:
            is_pts = file.name.lower().endswith(".pts")
            layout = find_layout(lines_of(text), reading.columns, is_pts=is_pts)
            census = Census(layout, as_text)
            lines: Iterator[str] = iter(())
            if layout.sample:
                census.take(blocks_of(text, layout.sample[0], _BLOCK))
                blocks = blocks_of(text, layout.sample[0], _BLOCK)
                lines = chain.from_iterable(block.split("\n") for block in blocks)
            yield from _Parser(layout, census).chunks(lines, min(reading.size, _MAX_LINES))
        except UnicodeError as error:
            raise undecodable("this") from error


class _Parser:
    def __init__(self, layout: Layout, census: Census) -> None:
        self._layout = layout
        self._kinds, self._decimal_comma = census.kinds, census.has_decimal_comma
        self._count = layout.count
        self._found = 0  # Since the line with the count.
        self._gaps: dict[str, str] = {}  # How each column spells a missing number.

    def chunks(self, lines: Iterator[str], size: int) -> Iterator[PointCloud]:
        layout = self._layout
        details = Details(axes=layout.axes, comments=layout.comments, notes=self._gaps)
        first = layout.sample[0][0] if layout.sample else 0
        is_first = True
        while (part := list(islice(lines, size))) or is_first:
            columns = self._plain(part) or self._cell_by_cell(first, part)
            points = np.stack([columns.pop(axis) for axis in "xyz"], axis=1)
            if len(points) or is_first:
                yield PointCloud(points, columns, details=details)
            first, is_first = first + len(part), False
        self._check_count()

    def _plain(self, rows: list[str]) -> Columns | None:
        separator, names = self._layout.separator, self._layout.names
        if not rows or set(self._kinds) != {"real"}:
            return None
        if self._decimal_comma:
            if separator == "," or any("." in row for row in rows):
                return None
            rows = [row.replace(",", ".") for row in rows]
        matrix = _matrix(rows, separator)
        if matrix is None:  # Spreadsheets pad rows with separators.
            ends = f" {separator or ''}"
            matrix = _matrix([row.rstrip(ends) for row in rows], separator)
        if matrix is None or matrix.shape[1] != len(names):
            return None
        self._found += len(matrix)
        return {name: column.copy() for name, column in zip(names, matrix.T, strict=True)}

    def _cell_by_cell(self, first: int, lines: list[str]) -> Columns:
        layout = self._layout
        width = len(layout.names)
        numbers, rows = [], []
        for line in enumerate(lines, first):
            if is_skipped(line[1]):
                continue
            if self._count and as_count(line[1]) is not None:  # A .pts file's next scan.
                self._check_count()
                self._count, self._found = line, 0
                continue
            cells = cells_of(line, layout.separator)
            if len(cells) != width and not len(filled(cells)) <= width <= len(cells):
                raise ValueError(
                    f"line {line[0]}: expected {width} values, got {len(filled(cells))} in "
                    f"{quoted(line)}"
                )
            numbers.append(line[0])
            rows.append(cells)
            self._found += 1
        return {
            name: self._column(i, numbers, [row[i] for row in rows])
            for i, name in enumerate(layout.names)
            if i not in layout.skipped
        }

    def _column(self, column: int, lines: Sequence[int], cells: list[str]) -> NDArray[Any]:
        name, kind = self._layout.names[column], self._kinds[column]
        joined = "".join(cells)
        if kind == "text":
            for line in () if joined.isascii() else zip(lines, cells, strict=True):
                check_is_decoded(line)
            words = list(map(unescaped, cells)) if "'" in joined else cells
            return np.array(words, np.dtypes.StringDType())
        if kind == "real" and not self._decimal_comma and _ONLY_DIGITS.fullmatch(joined):
            with suppress(ValueError):
                return np.array(list(map(float, cells)), np.float64)
        parse, dtype = (self._real, np.float64) if kind == "real" else (self._integer, np.int64)
        return np.array([parse(name, *line) for line in zip(lines, cells, strict=True)], dtype)

    def _integer(self, name: str, line: int, cell: str) -> float:
        if NUMBER.fullmatch(cell) and cell.lstrip("-").isdecimal() and abs(int(cell)) < 2**63:
            return int(cell)
        raise ValueError(f"line {line}: {name} must be a 64-bit integer, got {cell[:40]!r}")

    def _real(self, name: str, line: int, cell: str) -> float:
        mark, other = ",." if self._decimal_comma else ".,"
        if NUMBER.fullmatch(cell) and other not in cell:
            return float(cell.replace(",", "."))
        is_axis = name in ("x", "y", "z")
        if cell.lower() in MISSING and not is_axis:
            self._gaps.setdefault(name, cell)
            return np.nan
        check_is_decoded((line, cell))
        hint = f"; if this is no {name}, {HOW_TO_NAME}" if line == self._layout.sample[0][0] else ""
        raise ValueError(
            f"line {line}: {name} must be a number like 1{mark}5, got {cell[:40]!r}{hint}"
        )

    def _check_count(self) -> None:
        if self._count and (promised := as_count(self._count[1])) != self._found:
            raise ValueError(
                f"line {self._count[0]} promises {promised:,} points, but {self._found:,} follow it"
            )


def _matrix(rows: list[str], separator: str | None) -> NDArray[np.float64] | None:
    with suppress(ValueError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "loadtxt: input contained no data")
        return np.loadtxt(rows, delimiter=separator, comments=None, ndmin=2)
    return None
