"""Draws points as discs."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearfield.cli._view import camera_axes, is_stray

_Array = NDArray[np.floating[Any]]

#: Colours the samples, from their points, their normals and the camera's axes.
Paint: TypeAlias = Callable[[NDArray[np.intp], _Array, _Array], _Array]

BACKGROUND = np.array([14, 17, 24], np.float32)

_LARGEST = np.array([900, 800])  # Width and height in pixels.
_MARGIN = 20
_SUPERSAMPLING = 2
_MAX_DISC = 16  # Radius in samples.
_OCCLUSION_TAPS = 12
_LIGHT = np.array([-0.5, 0.7, 0.5], np.float32)  # Right, up, towards the viewer.


def blank() -> NDArray[np.uint8]:
    width, height = _LARGEST // 3
    return np.full((height, width, 3), BACKGROUND, np.uint8)


def render(points: _Array, radius: float, paint: Paint) -> NDArray[np.uint8]:
    """A shaded RGB image, [height, width, 3], of two or more distinct finite points."""
    shown = np.flatnonzero(~is_stray(points))
    axes = camera_axes(points[shown])
    view, disc, shape, _ = _fit(
        (points[shown] - points[shown[0]].astype(np.float64)) @ axes.T, radius
    )
    return _image(view, disc, shape, lambda seen, normals: paint(shown[seen], normals, axes), True)


def plan_view(
    points: _Array, radius: float, paint: Paint
) -> tuple[NDArray[np.uint8], tuple[float, float, float, float]]:
    """The same from above in true colours, and the image's left, right, bottom and top."""
    shown = np.flatnonzero(~is_stray(points))
    view, disc, shape, scale = _fit(points[shown].astype(np.float64), 1.4 * radius)
    left, bottom = (points[shown[0]] - view[0] / scale)[:2]
    image = _image(
        view, disc, shape, lambda seen, normals: paint(shown[seen], normals, np.eye(3)), False
    )
    return image, (left, left + shape[1] / scale, bottom, bottom + shape[0] / scale)


def _image(
    view: _Array,
    disc: int,
    shape: tuple[int, int],
    paint: Callable[[NDArray[np.intp], _Array], _Array],
    is_shaded: bool,
) -> NDArray[np.uint8]:
    nearest = _nearest_points(view, disc, shape)
    covered = nearest >= 0
    depth = np.where(covered, view[nearest, 2], np.nan).astype(np.float32)
    normals = _normals(depth, 2 * disc)[covered]
    samples = np.full((*shape, 3), BACKGROUND)
    samples[covered] = paint(nearest[covered], normals)
    if is_shaded:
        samples[covered] *= ((0.64 + 0.42 * normals @ _LIGHT) * _exposure(depth, disc)[covered])[
            :, None
        ]
    blocks = samples[::-1].reshape(
        -1, _SUPERSAMPLING, shape[1] // _SUPERSAMPLING, _SUPERSAMPLING, 3
    )
    return np.asarray(blocks.mean(axis=(1, 3)).clip(0, 255), dtype=np.uint8)


def _fit(view: _Array, radius: float) -> tuple[_Array, int, tuple[int, int], float]:
    """The points in samples, their discs' radius, the canvas's shape, and the samples a unit."""
    view = view - view.min(axis=0)
    size = view.max(axis=0)[:2]
    scale = 1 / (np.maximum(size, radius / 100) / (_LARGEST - 2 * _MARGIN) / _SUPERSAMPLING).max()
    # With some 48 neighbours in the radius, discs of a quarter of it close a surface. A sparse
    # cloud is drawn smaller, down to half, so that they still do.
    scale = np.clip(_MAX_DISC / (radius / 4), scale / 2, scale)
    disc = int(np.clip(np.ceil(scale * radius / 4), 1, _MAX_DISC))

    pixels = np.maximum(np.rint(size * scale / _SUPERSAMPLING) + 2 * _MARGIN, _LARGEST // 3)
    columns, rows = (int(length) * _SUPERSAMPLING for length in pixels)
    view *= scale
    view[:, :2] += (np.array([columns, rows]) - size * scale) / 2
    return view, disc, (rows, columns), float(scale)


def _nearest_points(view: _Array, disc: int, shape: tuple[int, int]) -> NDArray[np.intp]:
    """For each sample, the index of the nearest point whose disc covers it, or -1."""
    far_to_near = np.argsort(view[:, 2])
    column, row = view[far_to_near, :2].astype(np.intp).T
    centres = np.full(shape, -1, np.int32)
    np.maximum.at(centres.ravel(), row * shape[1] + column, np.arange(len(view), dtype=np.int32))

    # A disc is a stack of rows, so widen the centres once and lay each width where it fits.
    ranks, run = centres.copy(), centres.copy()
    steps = np.arange(-disc, disc + 1)
    half_widths = np.sqrt(disc**2 + 1 - steps**2).astype(int)
    for half_width in range(disc + 1):
        for shift in {-half_width, half_width}:
            np.maximum(run, np.roll(centres, shift, axis=1), out=run)
        for step in steps[half_widths == half_width]:
            np.maximum(ranks, np.roll(run, step, axis=0), out=ranks)
    return np.append(far_to_near, -1)[ranks]


def _normals(depth: NDArray[np.float32], reach: int) -> NDArray[np.float32]:
    """Unit normals of the visible surface, from the depth `reach` samples to either side."""
    smooth = _blur(depth, reach // 2)
    components = []
    for axis in (1, 0):
        ahead = (np.roll(smooth, -reach, axis) - smooth) / reach
        behind = (smooth - np.roll(smooth, reach, axis)) / reach
        # The gentler slope stays on this surface where the other leaves it.
        slope = np.where(np.isnan(ahead) | (abs(behind) < abs(ahead)), behind, ahead)
        components.append(-np.nan_to_num(slope))
    normals = np.stack([*components, np.ones_like(depth)], axis=-1)
    return np.asarray(normals / np.linalg.norm(normals, axis=-1, keepdims=True))


def _blur(depth: NDArray[np.float32], reach: int) -> NDArray[np.float32]:
    """Evens out the steps between discs, but not the gap between one surface and another."""
    for axis in (0, 1):
        total = np.zeros_like(depth)
        for shift in range(1, reach + 1):
            bend = np.roll(depth, shift, axis) + np.roll(depth, -shift, axis) - 2 * depth
            total += np.where(abs(bend) < 8 * reach, bend, 0)
        depth = depth + total / np.float32(2 * reach + 1)
    return depth


def _exposure(depth: NDArray[np.float32], disc: int) -> NDArray[np.float32]:
    """Eye-dome lighting: 1 in the open, less behind the surroundings, sampled along a spiral."""
    occlusion = np.zeros_like(depth)
    for turn, reach in enumerate(np.geomspace(disc + 1, 6 * disc + 12, _OCCLUSION_TAPS)):
        angle = turn * np.pi * (3 - np.sqrt(5))
        shift = np.rint([reach * np.sin(angle), reach * np.cos(angle)]).astype(int)
        # Opposite sides are summed, so that a tilted plane does not shade itself.
        around = np.roll(depth, tuple(shift), (0, 1)) + np.roll(depth, tuple(-shift), (0, 1))
        occlusion += np.fmin(np.fmax((around - 2 * depth) / float(reach), 0), 3)  # NaN gives 0.
    return np.asarray(np.exp(-0.4 / _OCCLUSION_TAPS * occlusion))
