"""Where to look at a cloud from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Points = NDArray[np.floating[Any]]

_AZIMUTH = np.radians(20)
_ELEVATION = np.radians(42)


def is_stray(points: _Points) -> NDArray[np.bool_]:
    """Points so far from the rest that showing them would shrink the rest to a speck."""
    low, high = np.percentile(points, [2, 98], axis=0, method="nearest").astype(np.float64)
    margin = 0.5 * (high - low).max() or np.inf
    return np.asarray(((points < low - margin) | (points > high + margin)).any(axis=1))


def camera_axes(points: _Points) -> NDArray[np.float64]:
    """Rows: right, up and towards the viewer, for an oblique view of the cloud's broad side."""
    sample = points[:: len(points) // 100_000 + 1].astype(np.float64)
    if _is_depth_image(sample):
        return np.diag([1.0, -1.0, -1.0])
    sample -= sample.mean(axis=0)
    thinnest, _, longest = np.linalg.eigh(sample.T @ sample).eigenvectors.T

    # Surveys have z up, and so do most standing objects. Otherwise up is
    # the side on which things stick out.
    if abs(thinnest[2]) > 0.9 or (abs(thinnest[2]) < 0.1 and abs(longest[2]) < 0.7):
        up = np.array([0.0, 0.0, 1.0])
    else:
        up = thinnest * (1 if np.mean((sample @ thinnest) ** 3) >= 0 else -1)
    east = longest - (longest @ up) * up
    east *= np.sign(east[np.argmax(abs(east))]) / np.linalg.norm(east)
    north = np.cross(up, east)

    right = np.cos(_AZIMUTH) * east + np.sin(_AZIMUTH) * north
    towards = np.cos(_ELEVATION) * np.cross(right, up) + np.sin(_ELEVATION) * up
    return np.stack([right, np.cross(towards, right), towards])


def _is_depth_image(points: NDArray[np.float64]) -> bool:
    """Whether the points fill a cone around +z, some metres deep: best seen from the camera."""
    across, depth = points[:, :2], points[:, 2:]
    straddles = (across.min(axis=0) < 0).all() and (across.max(axis=0) > 0).all()
    return bool(straddles and (abs(across) < depth).all() and depth.max() < 20)
