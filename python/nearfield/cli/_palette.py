"""The colours of an attribute's values, and what they mean."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from numpy.typing import NDArray

from nearfield.cli._figure import Key, symbol_of
from nearfield.io._classes import NOISE_CLASS

_GREY, _RED = np.array([110, 114, 124]), np.array([255, 50, 40])
_MOST_CLASSES = 18
_CATEGORIES = ("classification", "m3c2_significant")
_PLACES = ("x", "y", "z")
_LENGTHS = ("distance", "reach", "spread", "lod")  # As the last word of a name.


def colors_of(
    name: str, values: NDArray[np.float64], unit: str | None
) -> tuple[NDArray[Any], Key, str]:
    """[N, 3] from 0 to 255, their key, and the same in words."""
    known = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    colors = np.full((len(values), 3), _GREY, np.float32)
    if name == "normal":
        colors[known] = 127.5 * (1 + values[known])
        words = "the normal's x, y and z as red, green and blue"
    elif name == "color":
        colors[known] = values[known]
        words = "the points' own colours"
    elif not known.any():
        words = f"no point has a value of {name}"
    elif name in _CATEGORIES and len(np.unique(values[known])) <= _MOST_CLASSES:
        has_noise = name == "classification" and (values == NOISE_CLASS).any()
        words = f"{name} as in the legend" + (
            f", with class {NOISE_CLASS} in red" * bool(has_noise)
        )
        return colors, _paint_classes(name, colors, values), words
    else:
        scale, words = _scale_for(name, values[known])
        colors[known] = scale.to_rgba(values[known], bytes=True)[:, :3]
        if known.all():
            return colors, Key(_title(name, unit), scale), words
        return (
            colors,
            Key(_title(name, unit), scale, (("no value", _GREY),)),
            words + ", and NaN in grey",
        )
    return colors, Key(words), words


def _scale_for(name: str, values: NDArray[np.float64]) -> tuple[ScalarMappable, str]:
    low, high = np.percentile(values, [2, 98])
    if name == "m3c2_distance" or (values.min() < 0 < values.max() and name not in _PLACES):
        # Change is often confined to a small part of a survey.
        limit = np.percentile(abs(values), 99.5) or abs(values).max() or 1
        scale = ScalarMappable(Normalize(-limit, limit), "RdBu")
        return scale, f"{name} from {-limit:.4g} in red through white to {limit:.4g} in blue"
    if low == high:
        low, high = values.min(), values.max()
    if low == high:
        return ScalarMappable(Normalize(low - 1, low + 1), "viridis"), f"{name}, which is {low:.7g}"
    scale = ScalarMappable(Normalize(low, high), "viridis")
    return scale, f"{name} from {low:.7g} in purple to {high:.7g} in yellow"


def _title(name: str, unit: str | None) -> str:
    if name in _PLACES or name.rpartition("_")[2] in _LENGTHS:
        return f"{name} ({symbol_of(unit)})"
    if name.startswith(("eigenvalues", "omnivariance")):
        return f"{name} ({symbol_of(unit)}²)"
    return f"{name} (points)" if name.endswith(("neighbors", "count")) else name


def _paint_classes(name: str, colors: NDArray[Any], values: NDArray[np.float64]) -> Key:
    # Strong colours first, and without the reds.
    shades = [0, 4, 8, 16, 18, 2, 10, 12, 14, 1, 5, 9, 17, 19, 3, 11, 13, 15]
    swatches = []
    for shade, value in zip(shades, np.unique(values[np.isfinite(values)]), strict=False):
        color = _RED if value == NOISE_CLASS else np.array(colormaps["tab20"](shade)[:3]) * 255
        colors[values == value] = color
        swatches.append((f"{value:g}", color))
    return Key(name, swatches=tuple(swatches))
