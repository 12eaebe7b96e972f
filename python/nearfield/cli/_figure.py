"""A picture's layout: a plan view with a scale bar, an oblique view, and a colour bar."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import NDArray

from nearfield.cli._picture import BACKGROUND, Paint, plan_view, render

_INCHES, _DOTS_PER_INCH = (16, 7.5), 100
_PAPER, _INK = tuple(BACKGROUND / 255), "#d8dce4"
_SYMBOLS = {None: "file units", "metre": "m", "foot": "ft", "US survey foot": "US ft"}


def symbol_of(unit: str | None) -> str:
    return _SYMBOLS.get(unit) or str(unit)


class Key(NamedTuple):
    """What the colours mean."""

    title: str  # With the unit.
    scale: ScalarMappable | None = None
    swatches: tuple[tuple[str, NDArray[Any]], ...] = ()  # Labels, and colours from 0 to 255.
    ticks: tuple[float, ...] = ()  # Of the scale, if even steps would not do.


def compose(
    points: NDArray[np.floating[Any]], radius: float, paint: Paint, key: Key, unit: str | None
) -> NDArray[np.uint8]:
    """An RGB image, [height, width, 3], of two or more distinct finite points."""
    figure = Figure(_INCHES, _DOTS_PER_INCH, facecolor=_PAPER, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    plan, oblique = figure.subplots(1, 2)
    image, extent = plan_view(points, radius, paint)
    _draw_plan(plan, image, extent, symbol_of(unit))
    oblique.imshow(render(points, radius, paint), interpolation="antialiased")
    oblique.set_axis_off()
    oblique.set_title("Oblique view, shaded", color=_INK)

    if key.scale is not None:
        bar = figure.colorbar(
            key.scale, ax=[plan, oblique], location="bottom", shrink=0.4, aspect=35, extend="both"
        )
        bar.set_label(key.title, color=_INK, parse_math=False)
        if key.ticks:
            bar.set_ticks(key.ticks, labels=[f"{tick:.2g}" for tick in key.ticks])
        bar.ax.tick_params(colors=_INK)
    else:
        figure.suptitle(key.title, color=_INK, parse_math=False)
    if key.swatches:
        handles = [Patch(color=tuple(color / 255), label=label) for label, color in key.swatches]
        figure.legend(handles=handles, loc="outside right center", frameon=False, labelcolor=_INK)
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.array(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]


def _draw_plan(
    axes: Axes, image: NDArray[np.uint8], extent: tuple[float, float, float, float], unit: str
) -> None:
    axes.imshow(image, extent=extent, interpolation="antialiased")
    axes.set_title("Plan view", color=_INK)
    axes.set_xlabel(f"x ({unit})", color=_INK, parse_math=False)
    axes.set_ylabel(f"y ({unit})", color=_INK, parse_math=False)
    axes.tick_params(colors=_INK)
    axes.ticklabel_format(useOffset=False, scilimits=(-5, 9))
    axes.locator_params(nbins=6)
    axes.spines[:].set_color("#555b68")

    most = (extent[1] - extent[0]) / 4
    power = 10 ** np.floor(np.log10(most))
    length = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= most)
    bar = AnchoredSizeBar(
        axes.transData,
        length,
        f"{length:g} {unit}".replace("$", r"\$"),
        "lower left",
        pad=0.4,
        sep=4,
        color=_INK,
        size_vertical=(extent[3] - extent[2]) / 150,
    )
    bar.patch.set(facecolor=_PAPER, edgecolor="none", alpha=0.9)
    axes.add_artist(bar)
