"""Draws a job's outputs, coloured by one attribute."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.cli._picture import render
from nearfield.cli._png import write_png
from nearfield.cli._spacing import distinct_finite, pick_radius
from nearfield.io import PointCloud, read_chunks
from nearfield.io._names import as_word, find_name, with_joined_normal
from nearfield.tiled import Summary
from nearfield.tiled._outliers import NOISE_CLASS
from nearfield.tiled._survey import Progress

_MOST_POINTS = 1_000_000
_GREY, _RED = (150, 155, 165), (255, 50, 40)
_SCALE = np.array([(50, 40, 130), (40, 110, 190), (40, 175, 150), (150, 215, 70), (255, 235, 60)])


def check_color_name(name: str, added: Sequence[str], first_input: Path) -> None:
    attributes = with_joined_normal(next(read_chunks(first_input, 1)).attributes)
    numbers = [name for name, values in attributes.items() if values.dtype.kind in "iuf"]
    known = list(dict.fromkeys([*added, *"xyz", *numbers]))
    if find_name(known, name) is None:
        raise ValueError(f"--color-by must be one of {', '.join(known)}, got {name!r}")


def draw_outputs(path: Path, summary: Summary, name: str, progress: Progress) -> str:
    """Writes the picture, and returns what its colours mean."""
    points, values = _sample(summary, name, progress)
    distinct = distinct_finite(points)
    if len(distinct) < 2:
        raise ValueError(
            f"{path}: the outputs are written, but a picture needs two distinct points"
        )
    colors, legend = _colors(name.lower(), values)
    write_png(path, render(points, pick_radius(distinct), lambda seen, *_: colors[seen]))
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


def _values(cloud: PointCloud, name: str) -> NDArray[np.float64]:
    """[N, 3] for a normal, and else [N]: the first column of several, NaN in a file without it."""
    columns = dict(zip("xyz", cloud.points.T, strict=True)) | with_joined_normal(cloud.attributes)
    spellings = (find_name(columns, n) for n in (name, as_word(name), f"{as_word(name)}_1"))
    found = next(filter(None, spellings), None)
    count = len(cloud.points)
    values = np.full(count, np.nan) if found is None else columns[found].astype(np.float64)
    if name.lower() == "normal":
        return values if values.shape == (count, 3) else np.full((count, 3), np.nan)
    return values if values.ndim == 1 else values[:, 0]


def _colors(name: str, values: NDArray[np.float64]) -> tuple[NDArray[np.float32], str]:
    known = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    colors = np.full((len(values), 3), _GREY, np.float32)
    if name == "normal":
        colors[known] = 127.5 * (1 + values[known])
        return colors, "the normal's x, y and z as red, green and blue"
    if not known.any():
        return colors, f"no point has a {name}"
    low, high = np.percentile(values[known], [2, 98])
    places = np.linspace(low, high if high > low else low + 1, len(_SCALE))
    colors[known] = np.stack([np.interp(values[known], places, c) for c in _SCALE.T], axis=1)
    legend = f"{name} from {low:.7g} in blue to {places[-1]:.7g} in yellow"
    if name == "classification":
        colors[values == NOISE_CLASS] = _RED
        return colors, f"class {NOISE_CLASS} in red, the others from blue to yellow"
    return colors, legend + ("" if known.all() else ", and NaN in grey")
