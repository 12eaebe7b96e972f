"""Generated scenes, each the same for its number."""

from typing import Any

import numpy as np

_SIZES = {"Car": (1.6, 3.9, 1.5), "Cyclist": (0.6, 1.8, 1.7), "Pedestrian": (0.6, 0.8, 1.7)}


def _on_faces(rng: np.random.Generator, count: int, size: Any) -> Any:
    """Points on the faces of a box around the origin."""
    points = rng.random((count, 3))
    points[np.arange(count), rng.integers(0, 3, count)] = rng.integers(0, 2, count)
    return (points - 0.5) * size


def room(number: int, count: int, classes: int, size: Any = (4, 3, 2.5)) -> tuple[Any, Any, Any]:
    """Points, colours and labels."""
    rng = np.random.default_rng(number)
    points = _on_faces(rng, count, size) + rng.normal(0, 0.01, (count, 3))
    colours = rng.uniform(0, 255, (count, 3))
    return points.astype("f4"), colours.astype("f4"), rng.integers(0, classes, count, np.int32)


def street(number: int) -> tuple[Any, Any, list[str]]:
    """A row of road users: points with an intensity, centres with sizes, and kinds."""
    rng = np.random.default_rng(number)
    parts, boxes, kinds = (
        [rng.uniform([2, -15, -1.75], [38, 15, -1.7], (14000, 3))],
        [],
        [*_SIZES] * 2,
    )
    for place, kind in enumerate(kinds):
        centre = np.array([6 + 5 * place, rng.uniform(-10, 10), _SIZES[kind][2] / 2 - 1.7])
        parts.append(centre + 0.95 * _on_faces(rng, 700, _SIZES[kind]))
        boxes.append([*centre, *_SIZES[kind]])
    points = np.concatenate(parts)
    return np.column_stack([points, rng.random(len(points))]).astype("f4"), np.array(boxes), kinds
