"""Writes a table whose names and words stay text, in a spreadsheet too."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io import _color
from nearfield.io._crs import unit_in
from nearfield.io._description import Conventions, Description, as_numbers, components
from nearfield.io._names import PLY_NORMAL, RGB, Columns, is_standard, key
from nearfield.io._text._cells import MISSING, escaped
from nearfield.io._text._layout import PTS_COLUMNS

_CELLS_AT_A_TIME = 500_000
_SEPARATORS = {".csv": ",", ".tsv": "\t"}  # The others have spaces.
# The default values of some fields. That of LAS's other fields is zero.
_IDLE = {"return_number": (0, 1), "number_of_returns": (0, 1), "alpha": (0, 255), "scan": (0,)}


def check(cloud: Description, extension: str) -> None:
    _columns(cloud, extension)


def write(file: BinaryIO, cloud: Description, extension: str) -> None:
    separator = _SEPARATORS.get(extension, " ")
    columns = _columns(cloud, extension)

    def put(lines: Iterable[str]) -> None:
        file.write("\n".join([*lines, ""]).encode(errors="surrogateescape"))

    if extension == ".pts":
        put([str(cloud.count)])
    else:
        put(
            line if line.startswith(("#", "//")) else f"# {line}" for line in cloud.details.comments
        )
        put(_header(cloud, list(columns), extension))
    size = _CELLS_AT_A_TIME // (3 + len(columns))
    for part, own, blocks in cloud.blocks(columns, lambda part: _columns(part, extension), size):
        gaps, spelled = part.details.notes or {}, _as_spelled(part, own, separator)
        for rows in blocks:
            cells = [_digits(axis) for axis in _rounded(part, part.coordinates(rows)).T]
            cells += [
                spelled[name][rows].tolist()
                if name in spelled
                else _cells(values[rows], gaps.get(name, "nan"), separator)
                for name, values in own.items()
            ]
            put(map(separator.join, zip(*cells, strict=True)))


def _columns(cloud: Description, extension: str) -> Columns:
    columns = cloud.columns(
        Conventions(
            color=lambda colors: _color.channels(_color.in_8_bits(colors)),
            normal=lambda normal: components(PLY_NORMAL, normal),
            other=lambda name, values: (_column_name(name, extension in _SEPARATORS), values),
            splits=True,
        )
    )
    if extension == ".pts":
        return _pts_columns(cloud, columns)
    for name, values in columns.items():
        if values.dtype.kind not in "UT":
            as_numbers(name, values, "text")
        elif any((np.strings.find(values, end) >= 0).any() for end in "\r\n"):
            raise ValueError(f"attribute {name!r} holds a line break, which a row of text cannot")
    return columns


def _as_spelled(cloud: Description, columns: Columns, separator: str) -> Columns:
    """The input's own cells for the columns that may hold codes, if their numbers are unchanged."""
    names = {n for n, v in columns.items() if v.dtype == np.float64 and not is_standard(n)}
    names -= cloud.added
    if not names or cloud.details.spelling is None:
        return {}
    spelled = {}
    for name, cells in cloud.details.spelling(names).items():
        values, words = columns[name], np.strings.replace(cells, ",", ".")
        if len(words) != len(values):
            continue
        is_gap = np.isnan(values)
        gaps = words[is_gap].tolist()
        with suppress(ValueError):
            is_same = np.array_equal(words[~is_gap].astype(np.float64), values[~is_gap])
            if is_same and {gap.lower().lstrip("+-") for gap in set(gaps)} <= {"nan", *MISSING}:
                words[is_gap] = [_quoted(gap, separator) for gap in gaps]
                spelled[name] = words
    return spelled


def _pts_columns(cloud: Description, given: Columns) -> Columns:
    """The format has no header, so readers know its columns by their number alone."""
    names = {key(name): name for name in reversed(given)}
    wanted = [
        *(["intensity"] if "intensity" in names else []),
        *(RGB if {*RGB} <= {*names} else ()),
    ]
    columns = {name: as_numbers(name, given[names[name]], ".pts") for name in wanted}
    if wanted == list(RGB) and not cloud.is_native:  # PDAL does not take 6 columns.
        columns = {"intensity": np.broadcast_to(np.uint8(0), len(cloud.points))} | columns
    others = {n: v for n, v in given.items() if n not in (names[name] for name in wanted)}
    lost = [
        name
        for name, values in others.items()
        if name in cloud.added
        or not (is_standard(name) or key(name) in _IDLE)
        or values.dtype.kind not in "iuf"
        or not np.isin(values, _IDLE.get(key(name), (0,))).all()
    ]
    if lost:
        shown = ", ".join(lost[:4]) + (f" and {len(lost) - 4} more" if len(lost) > 4 else "")
        raise ValueError(
            f".pts only holds {', '.join(PTS_COLUMNS[7])}, and cannot store {shown}; "
            ".xyz and .csv can"
        )
    return columns


def _header(cloud: Description, names: list[str], extension: str) -> list[str]:
    """A table keeps its own names for the axes, and any table those that give a unit."""
    separator = _SEPARATORS.get(extension, " ")
    axes = list(cloud.details.axes)
    is_own = cloud.is_native and [axis.lower() for axis in axes] not in ([], list("xyz"))
    if is_own or any(map(unit_in, axes)):
        axes = [axis.replace(" ", "") for axis in axes] if separator == " " else axes
    elif separator != " ":
        axes = list("xyz")
    elif names or extension == ".txt" or cloud.count == 0:
        axes = list("XYZ")
    else:
        return []
    # PDAL, which reads .txt, needs a bare header. The slashes are CloudCompare's.
    start = "//" if separator == " " and extension != ".txt" else ""
    return [start + separator.join(_quoted(escaped(name), separator) for name in [*axes, *names])]


def _column_name(name: str, may_have_spaces: bool) -> str:
    allowed = (
        c if c.isprintable() and (may_have_spaces or c not in ' ",;|') else "_" for c in name
    )
    word = "".join(allowed).strip() or "unnamed"
    return word if may_have_spaces else re.sub(r"^[(\[]", "_", word)


def _quoted(word: str, separator: str) -> str:
    if re.search(r'[",;|\t]', word) or (separator == " " and word.split() != [word]):
        return '"{}"'.format(word.replace('"', '""'))
    return word


def _rounded(cloud: Description, points: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """LAS coordinates to a thousandth of their step, so that 0.24 is not 0.24000000001."""
    if cloud.las_header is None:
        return points
    return np.round(points, 3 + math.ceil(-math.log10(abs(cloud.las_header.scales).min())))


def _digits(values: NDArray[Any]) -> list[str]:
    """The fewest that read back to the same value."""
    if values.dtype == np.float32:
        return list(values.astype(str).tolist())
    return list(map(repr, values.tolist()))


def _cells(values: NDArray[Any], gap: str, separator: str) -> list[str]:
    """`gap` stands for NaN."""
    if values.dtype.kind in "UT":
        words = values.tolist()
        cells = {word: _quoted(escaped(word), separator) for word in set(words)}
        return [cells[word] for word in words]
    if values.dtype.kind != "f":
        return _digits(values)
    is_gap = np.isnan(values)
    known = np.where(is_gap, 0, values)
    # Such as classes and colours that were read from text.
    is_whole = (abs(known) < 2 ** (np.finfo(values.dtype).nmant + 1)).all() and not (
        known % 1
    ).any()
    digits = _digits(known.astype(np.int64) if is_whole else values)
    gap = _quoted(gap, separator)
    for at in np.flatnonzero(is_gap).tolist():
        digits[at] = gap
    return digits
