"""Works out from a table's first lines how it is written and what its columns are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nearfield.io._columns import (
    HOW_TO_NAME,
    SKIPPED,
    check_has_no_point_numbers,
    filled_up,
    repeated,
    with_axes,
)
from nearfield.io._limits import check_field_count, check_header_size
from nearfield.io._text._cells import (
    BLANKS,
    MISSING,
    NUMBER,
    Line,
    as_count,
    cells_of,
    check_is_decoded,
    filled,
    is_skipped,
    quoted,
    undecodable,
    unescaped,
)

# What follows x, y and z in a .pts file, by the number of columns.
PTS_COLUMNS = {
    3: [],
    4: ["intensity"],
    6: ["red", "green", "blue"],
    7: ["intensity", "red", "green", "blue"],
}

_SEPARATORS = (";", "\t", ",", "|", None)  # None is any white space.
_SAMPLE_LINES = 1000
# A number as spreadsheets show it: with marks for thousands, in brackets, or with another minus.
_FIGURE = re.compile(r"[-+\u2212(]?\d{1,3}([.,'\s]?\d{3})*([.,]\d+)?[-)]?")


@dataclass(frozen=True)
class Layout:
    separator: str | None
    names: list[str]  # With "x", "y" and "z" among them.
    axes: tuple[str, ...]  # What the header calls those.
    count: Line | None  # The line that says how many points follow.
    comments: tuple[str, ...]  # The other lines above the points, titles included.
    sample: list[Line]  # The first rows of points.
    skipped: frozenset[int] = frozenset()  # The columns that the caller does not want.


def find_layout(lines: Iterator[Line], columns: tuple[str, ...] | None, *, is_pts: bool) -> Layout:
    """`columns` are the caller's names for them."""
    above: list[Line] = []
    size = 0
    for line in lines:
        size += len(line[1])
        if "\0" in line[1]:
            raise undecodable(f"line {line[0]} holds zero bytes, so this")
        fits = [] if is_skipped(line[1]) else [s for s in _SEPARATORS if _is_point(line, s)]
        if fits:
            break
        check_header_size(size)
        if line[1].strip(BLANKS):
            above.append(line)
    else:
        return _without_points(above)

    taken = [line, *islice(lines, _SAMPLE_LINES)]
    sample = [line for line in taken if not is_skipped(line[1]) and as_count(line[1]) is None]
    separator = fits[0]
    # Tabs that only line columns up are white space like any other.
    if separator == "\t" and None in fits and len({text.count("\t") for _, text in sample}) > 1:
        separator = None
    first = cells_of(line, separator)
    check_field_count(len(filled(first)))
    rows = [cells_of(line, separator) for line in sample]
    width = len(first) if separator is None else max(len(filled(cells)) for cells in rows)
    width = min(width, len(first))

    _check_titles(above, separator, len(first))
    count, widths = _count_line(above), range(len(filled(first)), len(first) + 1)
    header, titles = _header(above, separator, widths, line)
    if header is None and width < len(first):
        width = _filled_width(lines, separator, width, len(first))
    if header is not None:
        names = _checked_names(titles, header)
        if columns is not None:
            names, titles = _renamed(names, columns, header), list(columns)
    elif columns is not None:
        names = filled_up(columns, max(width, min(len(columns), len(first))))
        header, titles = _last_title(above, separator, widths), list(columns)
    else:
        _check_is_headless(above, separator, widths)
        if not (is_pts and count):
            _check_first_column(rows)
        titles = [*"xyz", *(PTS_COLUMNS.get(width, []) if is_pts else [])]
        names = filled_up(titles, max(width, 3))
    check_field_count(len(names))
    skipped = frozenset(i for i, title in enumerate(columns or ()) if title == SKIPPED)
    comments = _comments(above, header)
    return Layout(separator, names, _axes(names, titles), count, comments, sample, skipped)


def _filled_width(lines: Iterator[Line], separator: str | None, width: int, most: int) -> int:
    """Empty cells at the end of the first rows are padding, unless a later row fills them."""
    for line in lines:
        if line[1].rstrip(BLANKS).count(separator or " ") >= width and not is_skipped(line[1]):
            width = max(width, len(filled(cells_of(line, separator))))
            if width >= most:
                return most
    return width


def _axes(names: list[str], titles: list[str]) -> tuple[str, ...]:
    return tuple(titles[names.index(axis)] for axis in "xyz")


def _comments(above: list[Line], header: Line | None) -> tuple[str, ...]:
    """Without a spreadsheet's hint at the separator."""
    texts = (line[1].strip(BLANKS) for line in above if line != header)
    return tuple(t for t in texts if as_count(t) is None and not t.lower().startswith("sep="))


def _renamed(own: list[str], columns: tuple[str, ...], header: Line) -> list[str]:
    """The same names may be given for many files, so they must not turn one's axes around."""
    names = filled_up(columns, len(own))
    if any(names.index(axis) != own.index(axis) for axis in "xyz"):
        raise ValueError(
            f"line {header[0]} has x, y and z in other columns than {','.join(columns)}: "
            f"{quoted(header)}"
        )
    return names[: len(columns)] + own[len(columns) :]


def _check_first_column(rows: list[list[str]]) -> None:
    """Where whole numbers are written as 1.0, the others need more than zeros for decimals."""
    rows = [row[:4] for row in rows if len(row) > 3 and NUMBER.fullmatch(row[0])]
    if not rows:
        return
    first, *others = zip(*rows, strict=True)
    decimals = r"[.,]\d" if all(cell.lstrip("+-").isdecimal() for cell in first) else r"[.,]0*[1-9]"
    check_has_no_point_numbers(
        np.array([float(cell.replace(",", ".")) for cell in first]),
        [any(NUMBER.fullmatch(c) and re.search(decimals, c) for c in cells) for cells in others],
    )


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


def _check_titles(above: list[Line], separator: str | None, width: int) -> None:
    """A damaged first point must not pass for a title."""
    for line in above:
        if is_skipped(line[1]) or as_count(line[1]) is not None:
            continue
        if line[1].lower().split()[:1] in (["ncols"], ["nrows"]):
            raise ValueError(f"line {line[0]}: this is a raster in Esri's format, and not points")
        cells = cells_of(line, separator)
        numbers = [bool(NUMBER.fullmatch(c) or _FIGURE.fullmatch(c)) for c in filled(cells)]
        mostly_numbers = sum(numbers) >= max(2, len(numbers) / 2)
        starts_with_number = len(numbers) in (1, width) and NUMBER.fullmatch(cells[0])
        gaps = sum(cell.lower() in MISSING for cell in cells if cell)
        has_gaps_for_numbers = len(cells) == width and any(numbers) and sum(numbers) + gaps >= 3
        if mostly_numbers or starts_with_number or has_gaps_for_numbers:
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
    return list(map(unescaped, filled(cells_of((line[0], text), separator))))


def _header(
    above: list[Line], separator: str | None, widths: range, first: Line
) -> tuple[Line | None, list[str]]:
    """The line that names x, y and z, and its cells."""
    for line in reversed(above):
        options = (_header_cells(line, s) for s in (separator, *_SEPARATORS))
        titles = next(filter(with_axes, options), None)
        if titles is None:
            continue
        if len(titles) in widths:
            return line, titles
        # Prose may mention x, y and z too, but does not start with them.
        if (with_axes(titles) or [""])[0] in ("x", "y", "z") or not is_skipped(line[1]):
            raise ValueError(
                f"line {line[0]} names {len(titles)} columns, but line {first[0]} has {widths[0]}"
                + ("; decimal commas need semicolons between columns" if separator == "," else "")
            )
    return None, []


def _last_title(above: list[Line], separator: str | None, widths: range) -> Line | None:
    """If it has as many cells as a point."""
    titles = [line for line in above if not is_skipped(line[1]) and as_count(line[1]) is None]
    return titles[-1] if titles and len(_header_cells(titles[-1], separator)) in widths else None


def _check_is_headless(above: list[Line], separator: str | None, widths: range) -> None:
    if widths[-1] > 3 and (title := _last_title(above, separator, widths)):
        raise ValueError(
            f"line {title[0]}: no columns are named x, y and z in {quoted(title)}; "
            f"{HOW_TO_NAME}, or if it is a title, start it with #"
        )


def _checked_names(titles: list[str], line: Line) -> list[str]:
    check_field_count(len(titles))
    check_is_decoded(line)
    names = with_axes(titles) or []
    if cause := repeated(names):
        raise ValueError(f"line {line[0]}: {cause}")
    return names


def _without_points(above: list[Line]) -> Layout:
    """A header or a count alone is a cloud of no points. Anything else is some other text."""
    count = _count_line(above)
    rest = [line for line in above if as_count(line[1]) is None]
    last = rest[-1] if rest else (0, "x y z" if count else "")
    for separator in _SEPARATORS:
        if with_axes(titles := _header_cells(last, separator)):
            names = _checked_names(titles, last)
            return Layout(separator, names, _axes(names, titles), count, _comments(above, last), [])
    shown = f"; line {last[0]} is {quoted(last)}" if rest else ""
    raise ValueError(f"no line has three numbers in a row for x, y and z{shown}")
