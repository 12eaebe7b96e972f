"""Writes a table whose names and words stay text, in a spreadsheet too."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import PointCloud, spans
from nearfield.io._names import PLY_NORMAL, distinct, require_numbers, single_columns
from nearfield.io._table import file_points
from nearfield.io._text._layout import PTS_COLUMNS

_CELLS_AT_A_TIME = 500_000


def write(file: BinaryIO, cloud: PointCloud, extension: str) -> None:
    is_csv = extension == ".csv"
    columns = distinct(
        (_column_name(name, is_csv), values)
        for name, values in single_columns(cloud.attributes, PLY_NORMAL)
    )
    width, count = 3 + len(columns), len(cloud.points)
    require_numbers({n: v for n, v in columns.items() if v.dtype.kind not in "UT"}, "text")

    def put(rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter="," if is_csv else " ", lineterminator="\n").writerows(rows)
        file.write(text.getvalue().encode())

    usual = PTS_COLUMNS.get(width, []) if extension == ".pts" else []
    if is_csv:
        put([[*"xyz", *columns]])
    elif list(columns) != usual or count == 0:
        put([["//X", "Y", "Z", *columns]])  # As CloudCompare writes it.
    if extension == ".pts":
        put([[count]])
    for rows in spans(count, _CELLS_AT_A_TIME // width):
        cells = [_cells(axis, "", is_csv) for axis in _rounded(cloud, file_points(cloud, rows)).T]
        cells += [_cells(values[rows], name, is_csv) for name, values in columns.items()]
        put(zip(*cells, strict=True))


def _column_name(name: str, is_csv: bool) -> str:
    allowed = (c if c.isprintable() and (is_csv or c not in ' ",;|') else "_" for c in name)
    word = "".join(allowed).strip() or "unnamed"
    return _as_text(word if is_csv else re.sub(r"^[(\[]", "_", word))


def _as_text(word: str) -> str:
    """A spreadsheet would run what starts like a formula, unless an apostrophe comes first."""
    return f"'{word}" if word.lstrip().startswith(("=", "+", "-", "@")) else word


def _rounded(cloud: PointCloud, points: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """LAS coordinates to a thousandth of their step, so that 0.24 is not 0.24000000001."""
    if cloud.las_header is None:
        return points
    return np.round(points, 3 + math.ceil(-math.log10(abs(cloud.las_header.scales).min())))


def _cells(values: NDArray[Any], name: str, is_csv: bool) -> list[Any]:
    """Numbers come out with the fewest digits that read back to the same value."""
    if name and values.dtype.kind == "f" and (abs(values) < 2**24).all() and not (values % 1).any():
        values = values.astype(np.int32)  # Classes and colours that were read from text.
    if values.dtype.kind not in "UT":
        return list((values.astype(str) if values.dtype == np.float32 else values).tolist())
    words = values.tolist()
    if any("\n" in word or "\r" in word for word in words):
        raise ValueError(f"attribute {name!r} holds a line break, which a row of text cannot")
    return [_as_text(word) or ("" if is_csv else "NA") for word in words]
