"""Works out from a table's first lines how it is written and what its columns are."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

from nearfield.io._limits import check_field_count, check_header_size

Line: TypeAlias = tuple[int, str]  # Its number and its text.
Kind: TypeAlias = Literal["real", "integer", "text"]

# What follows x, y and z in a .pts file, by the number of columns.
PTS_COLUMNS = {
    4: ["intensity"],
    6: ["red", "green", "blue"],
    7: ["intensity", "red", "green", "blue"],
}
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)

_SEPARATORS = (";", "\t", ",", "|", None)  # None is any white space.
_SAMPLE_LINES = 1000
_AXIS_NAMES = (
    ("x", "easting", "east", "e", "longitude", "lon"),
    ("y", "northing", "north", "n", "latitude", "lat"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_COMMENT = re.compile(r"\s*(//|#(?!N/A|DIV/0!|NAME\?|[A-Z]+!))")  # But no spreadsheet's error.
_UNIT = re.compile(r"(\([^()]*\)|\[[^\[\]]*\])$")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Layout:
    separator: str | None
    decimal_comma: bool
    names: list[str]  # With "x", "y" and "z" among them.
    kinds: list[Kind]
    count: Line | None  # The line that says how many points follow.


def cells_of(line: Line, separator: str | None) -> list[str]:
    number, text = line
    if '"' not in text:
        return [cell.strip() for cell in text.split(separator)]
    text = text.rstrip("\n") if separator else text.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}") from error
    return [cell.strip() for cell in cells]


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end, which spreadsheets add."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_skipped(text: str) -> bool:
    """An empty row or a comment."""
    return not text.strip(' \t\n,;|"') or bool(_COMMENT.match(text))


def as_count(text: str) -> int | None:
    word = text.strip(' \t\n,;|"')
    return int(word) if word.isascii() and word.isdecimal() and len(word) < 20 else None


def quoted(line: Line) -> str:
    text = line[1].strip()
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def find_layout(lines: Iterator[Line], *, is_pts: bool) -> tuple[Layout, list[Line]]:
    """Also returns the lines that it has taken from the first point on."""
    above: list[Line] = []
    size = 0
    for line in lines:
        size += len(line[1])
        fits = [] if is_skipped(line[1]) else [s for s in _SEPARATORS if _is_point(line, s)]
        if fits:
            break
        _check_is_text(line)
        check_header_size(size)
        if line[1].strip(' \t\n,;|"'):
            above.append(line)
    else:
        return _without_points(above), []

    taken = [line, *islice(lines, _SAMPLE_LINES)]
    sample = [line for line in taken if not is_skipped(line[1]) and as_count(line[1]) is None]
    separator = fits[0]
    # Tabs that only line columns up are white space like any other.
    if separator == "\t" and None in fits and len({text.count("\t") for _, text in sample}) > 1:
        separator = None
    first = cells_of(line, separator)
    check_field_count(len(filled(first)))
    rows = [(line, cells_of(line, separator)) for line in sample]
    width = len(first) if separator is None else max(len(filled(cells)) for _, cells in rows)
    width = min(width, len(first))

    _check_titles(above, separator, len(first))
    names = _header(above, separator, range(len(filled(first)), len(first) + 1), line)
    if names is None:
        usual = PTS_COLUMNS.get(width) if is_pts else None
        names = [*"xyz", *(usual or (f"column{i + 1}" for i in range(3, width)))]
    check_field_count(len(names))
    kinds = [
        "real" if name in ("x", "y", "z") else _kind([c[i] for _, c in rows if i < len(c)])
        for i, name in enumerate(names)
    ]
    decimal_comma = _has_decimal_comma(rows, kinds, separator)
    return Layout(separator, decimal_comma, names, kinds, _count_line(above)), taken


def _is_point(line: Line, separator: str | None) -> bool:
    """Whether three cells in a row are numbers."""
    if separator is not None and separator not in line[1]:
        return False
    run = 0
    for cell in cells_of(line, separator):
        run = run + 1 if NUMBER.fullmatch(cell) else 0
        if run == 3:
            return True
    return False


def _check_is_text(line: Line) -> None:
    if "\0" in line[1]:
        raise ValueError(f"line {line[0]} holds zero bytes, so this is not UTF-8 text")


def check_is_utf8(line: Line) -> None:
    """For the text that is kept. A title or a comment may be in any encoding."""
    if not line[1].isascii() and re.search("[\udc80-\udcff]", line[1]):
        raise ValueError(f"line {line[0]} is not UTF-8 text; save the file as UTF-8")


def _check_titles(above: list[Line], separator: str | None, width: int) -> None:
    """A damaged first point must not pass for a title."""
    for line in above:
        if is_skipped(line[1]) or as_count(line[1]) is not None:
            continue
        cells = cells_of(line, separator)
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in filled(cells)]
        mostly_numbers = sum(numbers) >= max(2, len(numbers) / 2)
        if mostly_numbers or (numbers[:1] == [True] and len(numbers) in (1, width)):
            raise ValueError(
                f"line {line[0]}: expected numbers for x, y and z, got {quoted(line)}; "
                "if it is a title, start it with #"
            )


def _count_line(above: list[Line]) -> Line | None:
    return next((line for line in reversed(above) if as_count(line[1]) is not None), None)


def _header_cells(line: Line, separator: str | None) -> list[str]:
    text = re.sub(r"^\s*(//|#)+", "", line[1])
    if separator is None:
        text = re.sub(r"(?<=\S) (?=[(\[])", "", text)  # A unit belongs to the name before it.
    return filled(cells_of((line[0], text), separator))


def _with_axes(cells: list[str]) -> list[str] | None:
    """The names with those of the coordinates as x, y and z, if all three are there."""
    plain = [_UNIT.sub("", cell).strip().lower() for cell in cells]
    names = [cell or f"column{i + 1}" for i, cell in enumerate(cells)]
    for spellings in _AXIS_NAMES:
        found = next((spelling for spelling in spellings if spelling in plain), None)
        if found is None:
            return None
        names[plain.index(found)] = spellings[0]
    return names


def _header(
    above: list[Line], separator: str | None, widths: range, first: Line
) -> list[str] | None:
    for line in reversed(above):
        options = (_with_axes(_header_cells(line, s)) for s in (separator, *_SEPARATORS))
        names = next((names for names in options if names), None)
        if names is None:
            continue
        if len(names) in widths:
            return _checked_names(names, line)
        # Prose may mention x, y and z too, but does not start with them.
        if names[0] in ("x", "y", "z") or not is_skipped(line[1]):
            raise ValueError(
                f"line {line[0]} names {len(names)} columns, but line {first[0]} has {widths[0]}"
                + ("; decimal commas need semicolons between columns" if separator == "," else "")
            )
    titles = [line for line in above if not is_skipped(line[1]) and as_count(line[1]) is None]
    if titles and widths[-1] > 3 and len(_header_cells(titles[-1], separator)) in widths:
        raise ValueError(
            f"line {titles[-1][0]}: no columns are named x, y and z in {quoted(titles[-1])}; "
            "name them so, or if it is a title, start it with #"
        )
    return None


def _checked_names(names: list[str], line: Line) -> list[str]:
    check_field_count(len(names))
    check_is_utf8(line)
    folded = [name.lower() if name in ("X", "Y", "Z") else name for name in names]
    name, times = Counter(folded).most_common(1)[0]
    if times > 1:
        raise ValueError(f"line {line[0]}: {times} columns are named {name!r}")
    return names


def _without_points(above: list[Line]) -> Layout:
    """A header or a count alone is a cloud of no points. Anything else is some other text."""
    count = _count_line(above)
    rest = [line for line in above if as_count(line[1]) is None]
    last = rest[-1] if rest else (0, "x y z" if count else "")
    for separator in _SEPARATORS:
        if names := _with_axes(_header_cells(last, separator)):
            kinds: list[Kind] = ["real"] * len(names)
            return Layout(separator, False, _checked_names(names, last), kinds, count)
    shown = f"; line {last[0]} is {quoted(last)}" if rest else ""
    raise ValueError(f"no line has three numbers in a row for x, y and z{shown}")


def _kind(cells: list[str]) -> Kind:
    values = [cell for cell in cells if cell.lower() not in MISSING]
    if not all(NUMBER.fullmatch(value) for value in values):
        return "text"
    # Such as times in nanoseconds, which float64 would round.
    if len(values) == len(cells) and all(re.fullmatch(r"-?\d{1,19}", value) for value in values):
        largest = max((abs(int(value)) for value in values), default=0)
        return "real" if largest < 2**53 else "integer" if largest < 2**63 else "text"
    return "real"


def _has_decimal_comma(
    rows: list[tuple[Line, list[str]]], kinds: list[Kind], separator: str | None
) -> bool:
    numbers = [
        (line[0], cell)
        for line, cells in rows
        for cell, kind in zip(cells, kinds, strict=False)
        if kind == "real" and NUMBER.fullmatch(cell)
    ]
    commas = [(number, cell) for number, cell in numbers if "," in cell]
    if not commas:
        return False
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
    return True
