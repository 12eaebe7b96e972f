"""Draws a job's outputs, coloured by one attribute."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.cli._picture import blank
from nearfield.cli._png import check_png_path, write_png
from nearfield.cli._spacing import distinct_finite, pick_radius
from nearfield.io import PointCloud, _color, read_chunks
from nearfield.io._description import Role, recognise
from nearfield.io._formats import is_table
from nearfield.io._names import Columns, as_word, find_name, key
from nearfield.tiled import Summary
from nearfield.tiled._plan import Plan
from nearfield.tiled._receipt import Receipt, Written, attach, fingerprint, receipt_of
from nearfield.tiled._survey import Progress

_MOST_POINTS = 1_000_000


class Picture:
    """Making one checks that it can be written."""

    def __init__(self, path: Path, name: str, plan: Plan, options: Mapping[str, Any]) -> None:
        self._path, self._plan, self._options = path, plan, options
        self._name = "color" if name.lower() in ("rgb", "rgba", "colour") else name
        outputs = [tile.target and tile.target.resolve() for tile in plan.inputs]
        self._receipt = Receipt(fingerprint("picture", name, outputs), Written(0, {}))
        # A resumed run draws its own picture again.
        is_own = options["skip_existing"] and receipt_of(path) == self._receipt
        self._overwrite = options["overwrite"] or is_own
        check_png_path(path, overwrite=self._overwrite, new_folder=plan.folder)

    def check_color_name(self, added: Sequence[str]) -> None:
        path = self._plan.inputs[0].source
        columns = self._options["columns"] if is_table(path) else None
        first = next(read_chunks(path, 1, encoding=self._options["encoding"], columns=columns))
        known = list(dict.fromkeys([*added, *_columns(first)]))
        if find_name(known, self._name) is None:
            raise ValueError(f"--color-by must be one of {', '.join(known)}, got {self._name!r}")

    def draw(self, summary: Summary, progress: Progress) -> str:
        """Writes the picture, and returns what its colours mean."""
        from nearfield.cli._figure import compose
        from nearfield.cli._palette import colors_of

        points, values = _sample(summary, self._name, progress)
        distinct = distinct_finite(points)
        if len(distinct) < 2:
            image, legend = blank(), "empty, since a view needs two distinct points"
        else:
            colors, meaning, legend = colors_of(key(self._name), values, summary.unit)
            radius = pick_radius(distinct)
            image = compose(points, radius, lambda seen, *_: colors[seen], meaning, summary.unit)
        write_png(
            self._path,
            image,
            overwrite=self._overwrite,
            finish=lambda file: attach(file, self._path, self._receipt),
        )
        return legend


def _sample(summary: Summary, name: str, progress: Progress) -> tuple[NDArray[Any], NDArray[Any]]:
    """A bounded share of the finite points, with their values."""
    total = sum(file.points if file.written is None else file.written for file in summary.files)
    random = np.random.default_rng(0)
    points, values = [], []
    for done, file in enumerate(summary.files):
        progress("drawing", done, len(summary.files))
        for chunk in read_chunks(file.output):
            chosen = random.random(len(chunk.points)) * total < _MOST_POINTS
            chosen &= np.isfinite(chunk.points).all(axis=1)
            points.append(chunk.points[chosen].astype(np.float64))
            values.append(_values(chunk, name)[chosen])
    return np.concatenate(points), np.concatenate(values)


def _columns(cloud: PointCloud) -> Columns:
    """The numbers of a cloud, with its normal and its colour under the same names in any format."""
    columns = dict(zip("xyz", cloud.points.T, strict=True)) | cloud.attributes
    for name, values, role, _ in recognise(cloud.attributes, brightest=cloud.details.brightest):
        if role is Role.COLOR:
            columns = _color.channels(values) | columns | {name: _color.in_8_bits(values)}
        elif role is Role.NORMAL:
            columns[name] = values
    return {name: values for name, values in columns.items() if values.dtype.kind in "iuf"}


def _values(cloud: PointCloud, name: str) -> NDArray[np.float64]:
    """[N, 3] for a normal or a colour, and else [N]: the first of several, NaN if there is none."""
    columns = _columns(cloud)
    spellings = (find_name(columns, n) for n in (name, as_word(name), f"{as_word(name)}_1"))
    found = next(filter(None, spellings), None)
    count = len(cloud.points)
    values = np.full(count, np.nan) if found is None else columns[found].astype(np.float64)
    if key(name) in ("normal", "color"):
        return values if values.shape == (count, 3) else np.full((count, 3), np.nan)
    return values if values.ndim == 1 else values[:, 0]
