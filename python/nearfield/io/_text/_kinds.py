"""What each column of a table holds, judged by all of its rows."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from nearfield.io._names import is_standard
from nearfield.io._text._cells import MISSING, NUMBER, Line, as_count, cells_of, is_skipped
from nearfield.io._text._layout import Layout

Kind: TypeAlias = Literal["real", "integer", "text"]

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_CODE = re.compile(r"0\d+")
_INTEGER = re.compile(r"-?\d+")


class Census:
    """The first decimals show their mark. Any row may show that a column is text."""

    def __init__(self, layout: Layout, as_text: Collection[str]) -> None:
        self._layout = layout
        self._open = {i for i, name in enumerate(layout.names) if name not in ("x", "y", "z")}
        self._open -= layout.skipped
        self._text = {i for i in self._open if layout.names[i] in as_text}
        self._open -= self._text
        self._largest = dict.fromkeys(self._open, 0)  # Of the integers that float64 would round.
        self._with_gaps: set[int] = set()
        self._with_reals: set[int] = set()
        self._mark: str | None = None
        self._count(layout.sample, finds_mark=True)

    @property
    def kinds(self) -> list[Kind]:
        return [self._kind(column) for column in range(len(self._layout.names))]

    @property
    def has_decimal_comma(self) -> bool:
        return self._mark == ","

    def take(self, blocks: Iterable[str]) -> None:
        """All lines, from the first point on."""
        if len(self._layout.sample) == 0:
            return
        number = self._layout.sample[0][0]
        for block in blocks:
            may_have_commas = self._mark is None and self._layout.separator in (";", "\t")
            if not (self._open or may_have_commas):
                return
            if any(self._largest.values()) or not self._is_plain(block):
                self._count(list(enumerate(block.split("\n"), number)), finds_mark=may_have_commas)
            elif may_have_commas and "." in block:
                self._mark = "."
            number += block.count("\n") + 1

    def _kind(self, column: int) -> Kind:
        if column in self._text or column in self._layout.skipped:
            return "text"
        if not self._largest.get(column) or column in self._with_reals:
            return "real"
        # Such as times in nanoseconds.
        return "text" if column in self._with_gaps or self._largest[column] >= 2**63 else "integer"

    def _is_plain(self, text: str) -> bool:
        return is_plain(text, self._layout.separator, self._mark or ".")

    def _count(self, lines: list[Line], *, finds_mark: bool) -> None:
        width, separator = len(self._layout.names), self._layout.separator
        lines = [line for line in lines if not is_skipped(line[1]) and as_count(line[1]) is None]
        rows = [(line[0], cells_of(line, separator)) for line in lines]
        rows = [row for row in rows if len(row[1]) >= width]  # The parser reports the others.
        for column in list(self._open):
            self._judge(column, {cells[column] for _, cells in rows})
        if finds_mark:
            self._mark = _decimal_mark(rows, self.kinds, separator)

    def _judge(self, column: int, cells: set[str]) -> None:
        if "" in cells:
            self._with_gaps.add(column)
        if is_plain(joined := "\n".join(cells), "\n", self._mark or "."):
            if re.search("[.,eEn]", joined):
                self._with_reals.add(column)
            return
        # Zeros in front make a code of a number, except in a field that is known to be one.
        may_be_code = not is_standard(self._layout.names[column])
        for cell in cells:
            if cell.lower() in MISSING:
                self._with_gaps.add(column)
            elif not NUMBER.fullmatch(cell) or (may_be_code and _CODE.fullmatch(cell)):
                self._text.add(column)
                self._open.remove(column)
                return
            elif not _INTEGER.fullmatch(cell):
                self._with_reals.add(column)
            elif (size := abs(int(cell[:30]))) >= 2**53:
                self._largest[column] = max(self._largest[column], size)


def is_plain(text: str, separator: str | None, mark: str) -> bool:
    """Whether each cell is surely empty or a number that float64 holds, without zeros in front.

    A few passes over the bytes tell, in a fraction of the time that parsing takes.
    """
    table = bytearray(b"?" * 256)
    gaps = " \t\n" if separator is None else f"\n{separator}"
    symbols = {"123456789": "1", "0": "0", "+-": "-", "eE": "e", mark: ".", gaps: " "}
    for characters, symbol in symbols.items():
        for character in characters:
            table[ord(character)] = ord(symbol)
    data = f"\n{text}\n".encode(errors="replace")
    if b"n" in data:
        data = data.replace(b"nan", b"1")
    shape = data.translate(bytes(table))
    if b"?" in shape:
        return False

    codes = np.frombuffer(shape, np.uint8)
    is_gap, is_digit = codes == ord(" "), (codes | 1) == ord("1")
    is_minus, is_mark, is_e = (codes == ord(symbol) for symbol in "-.e")
    before, here, after = slice(None, -2), slice(1, -1), slice(2, None)
    faults = is_gap[before] & (codes[here] == ord("0")) & is_digit[after]
    faults |= is_minus[here] & ~((is_gap[before] | is_e[before]) & is_digit[after])
    faults |= is_mark[here] & ~(is_digit[before] & is_digit[after])
    faults |= is_e[here] & ~(is_digit[before] & is_minus[after])
    marks = shape.translate(None, b"01-")
    if faults.any() or b".." in marks or b"e." in marks or b"ee" in marks:
        return False
    run = is_digit
    for length in (1, 2, 4, 8):
        run = run[:-length] & run[length:]
    return not (is_gap | is_minus)[: max(len(run) - 1, 0)][run[1:]].any()


def _decimal_mark(
    rows: Sequence[tuple[int, list[str]]], kinds: list[Kind], separator: str | None
) -> str | None:
    numbers = [
        (number, cell)
        for number, cells in rows
        for cell, kind in zip(cells, kinds, strict=False)
        if kind == "real" and ("," in cell or "." in cell) and NUMBER.fullmatch(cell)
    ]
    commas = [(number, cell) for number, cell in numbers if "," in cell]
    if not commas:
        return "." if numbers else None
    number, cell = commas[0]
    if point := next((entry for entry in numbers if "." in entry[1]), None):
        raise ValueError(
            f"line {number} has {cell!r} and line {point[0]} has {point[1]!r}: "
            "use one decimal mark, and none for thousands"
        )
    if separator != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        raise ValueError(
            f"line {number}: the comma in {cell!r} may mark decimals or thousands; "
            "use decimal points, or semicolons between columns"
        )
    return ","
