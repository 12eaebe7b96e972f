"""The demo's own scene: a town with a stepped pyramid, a dome and a knot, among terraced hills."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

_SPACING = 0.22
_WIDTH, _DEPTH = 130.0, 90.0
_DOME = (22.0, -18.0, 10.0)  # x, y, radius
# x, y, width, depth, bottom, top
_BOXES = [
    *[(-20, -14, 30 - 5 * step, 30 - 5 * step, 2.6 * step, 2.6 * (step + 1)) for step in range(6)],
    (46, -30, 9, 12, 0, 7),
    (48, -12, 10, 10, 0, 15),
    (48, -12, 5, 5, 15, 20),
    (4, -34, 12, 7, 0, 4),
    (-50, -30, 8, 14, 0, 5),
    (-50, -10, 8, 8, 0, 10),
]


def make_scene() -> NDArray[np.float32]:
    """About 330,000 points on surfaces, evenly spread but on no grid; the same on every call."""
    parts = [_ground(), _dome(), _knot(), *(face for box in _BOXES for face in _box_faces(*box))]
    points = np.concatenate(parts)
    return points[~_is_hidden(points)].astype(np.float32)


def _spread(area: float) -> tuple[_Array, _Array]:
    """Points of the unit square for a surface of that area, from Roberts's R2 sequence."""
    plastic_number = 1.324717957244746
    steps = np.arange(1, area / _SPACING**2, dtype=np.float64)
    return (steps / plastic_number) % 1, (steps / plastic_number**2) % 1


def _rectangle(width: float, height: float) -> tuple[_Array, _Array]:
    """Cut from a square, since stretching the sequence would line its points up."""
    side = max(width, height)
    u, v = (side * values for values in _spread(side * side))
    inside = (u < width) & (v < height)
    return u[inside] - width / 2, v[inside] - height / 2


def _ground() -> _Array:
    x, y = _rectangle(_WIDTH, _DEPTH)
    hills = (
        17 * np.exp(-((x + 36) ** 2 + 1.6 * (y - 30) ** 2) / 420)
        + 12 * np.exp(-((x - 46) ** 2 + 1.4 * (y - 30) ** 2) / 300)
    ) * (1 + 0.16 * np.sin(x / 4.5) * np.cos(y / 5.5))
    level, rise = np.divmod(hills, 1.8)
    return np.column_stack([x, y, 1.8 * (level + np.clip(2 * rise / 1.8 - 1, 0, 1))])


def _dome() -> _Array:
    x, y, radius = _DOME
    height, turn = _spread(2 * np.pi * radius**2)
    angle, ring = 2 * np.pi * turn, np.sqrt(1 - height**2)
    ring *= 1 + 0.14 * np.abs(np.sin(6 * angle))
    unit = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    return np.asarray(np.array([x, y, 0]) + radius * unit)


def _knot() -> _Array:
    """A tube around an upright trefoil."""
    length, thickness = 130.0, 1.7
    along, around = _rectangle(length, 2 * np.pi * thickness)
    t, angle = 2 * np.pi * along / length, (around / thickness)[:, None]

    def curve(t: _Array) -> _Array:
        x, z = np.sin(t) + 2 * np.sin(2 * t), 2 * np.cos(2 * t) - np.cos(t)
        return np.asarray(4.5 * np.column_stack([x, np.sin(3 * t), z]))

    tangent = curve(t + 1e-4) - curve(t)
    normal = np.cross(tangent, [0, 1, 0])
    binormal = np.cross(tangent, normal)
    normal, binormal = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (normal, binormal))
    tube = curve(t) + thickness * (np.cos(angle) * normal + np.sin(angle) * binormal)
    return np.asarray(tube + np.array([6, 16, 10.5]))


def _box_faces(
    x: float, y: float, width: float, depth: float, bottom: float, top: float
) -> Iterator[_Array]:
    centre, size = np.array([x, y, (bottom + top) / 2]), np.array([width, depth, top - bottom])
    for axis, side in [(0, -1), (0, 1), (1, -1), (1, 1), (2, 1)]:
        face = np.column_stack(_rectangle(*np.delete(size, axis)))
        yield centre + np.insert(face, axis, side * size[axis] / 2, axis=1)


def _is_hidden(points: _Array) -> NDArray[np.bool_]:
    """What a scanner could not see: whatever a box or the dome stands on."""
    px, py, pz = points.T
    hidden: NDArray[np.bool_] = (np.hypot(px - _DOME[0], py - _DOME[1]) < _DOME[2]) & (pz <= 0)
    for x, y, width, depth, _, top in _BOXES:
        under = (abs(px - x) < width / 2 - 1e-6) & (abs(py - y) < depth / 2 - 1e-6)
        hidden |= under & (pz < top - 1e-6)
    hidden |= pz < 0
    return hidden
