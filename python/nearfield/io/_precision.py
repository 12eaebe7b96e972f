"""When float32 is enough for coordinates, and where to move them when it is not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Rounding is harmless below both: a share of the cloud's width, which protects degrees of
# latitude, and a tenth of the millimetre that surveys record, which protects wide tiles.
_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 1e-4


def fits_float32(points: NDArray[np.floating[Any]]) -> bool:
    """Whether rounding to float32 leaves the finite points where they were, for any purpose."""
    finite = points[np.isfinite(points).all(axis=1)]
    with np.errstate(over="ignore"):
        error = np.abs(finite.astype(np.float32) - finite).max(initial=0)
    if error == 0:
        return True
    # Quartiles, so that a stray (0, 0, 0) does not pass for width.
    low, high = np.percentile(finite, [25, 75], axis=0)
    return bool(error <= min(_RELATIVE_TOLERANCE * (high - low).max(), _ABSOLUTE_TOLERANCE))


def origin_for_float32(points: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Zero if the points fit float32 where they are, else whole numbers in their middle."""
    if fits_float32(points):
        return np.zeros(3)
    middle = np.median(points[np.isfinite(points).all(axis=1)], axis=0)
    return np.asarray(middle.round(), dtype=np.float64)
