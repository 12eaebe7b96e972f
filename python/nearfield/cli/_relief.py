"""The demo's picture: how far each point stands out from its neighbours."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm, LinearSegmentedColormap
from numpy.typing import NDArray

from nearfield.cli._figure import Key, compose, symbol_of

_Array = NDArray[np.floating[Any]]

LEGEND = "orange stands out from its neighbours, blue is sunk among them, grey is flat"

_PALETTE = LinearSegmentedColormap.from_list(
    "relief", ["#46c8ff", "#1973e1", "#9ea3ae", "#ff781e", "#ffe16e"]
)
#: In radii. The scale is steep near zero, so that a kerb shows beside a tree.
_STOPS = np.array([-0.25, -0.07, 0, 0.07, 0.3])


def draw(
    points: _Array, offsets: _Array, radius: float, unit: str | None = None
) -> NDArray[np.uint8]:
    """An RGB image, [height, width, 3], of two or more distinct finite points, by their offsets."""
    stops, shares = _STOPS * radius, np.linspace(0, 1, len(_STOPS))
    both_ways = (lambda x: np.interp(x, stops, shares)), (lambda x: np.interp(x, shares, stops))
    scale = ScalarMappable(FuncNorm(both_ways, stops[0], stops[-1]), _PALETTE)

    def paint(seen: NDArray[np.intp], normals: _Array, axes: _Array) -> _Array:
        # Along the surface, an offset mostly shows how it was sampled; across it, its shape.
        relief = np.einsum("ij,ij->i", (offsets @ axes.T)[seen], normals)
        return np.asarray(scale.to_rgba(relief, bytes=True)[:, :3], np.float32)

    title = f"height above the neighbours' centroid ({symbol_of(unit)})"
    return compose(points, radius, paint, Key(title, scale, ticks=tuple(stops)), unit)
