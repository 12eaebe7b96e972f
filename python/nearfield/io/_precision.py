"""When float32 is enough for coordinates, and where to move them when it is not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import spans

# Rounding is harmless below both: a share of the cloud's width, which protects degrees of
# latitude, and a tenth of the millimetre that surveys record, which protects wide tiles.
_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 1e-4
_SAMPLE = 100_000
_WIDTH_OF_A_SPOT = 0.1  # For points that all but coincide, and so give no scale.


def fits_float32(points: NDArray[np.floating[Any]]) -> bool:
    """Whether rounding to float32 leaves the finite points where they were, for any purpose."""
    error = 0.0
    for rows in spans(len(points), _SAMPLE):
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.abs(points[rows].astype(np.float32) - points[rows])
        error = max(error, float(np.fmax.reduce(errors, None, initial=0)))
        if error > _ABSOLUTE_TOLERANCE:
            return False
    if error == 0:
        return True
    sample = points[:: len(points) // _SAMPLE + 1]
    sample = sample[np.isfinite(sample).all(axis=1)]
    # Quartiles, so that a stray (0, 0, 0) does not pass for width.
    width = np.ptp(np.percentile(sample, [25, 75], axis=0), axis=0).max() if len(sample) else 0
    return bool(error <= _RELATIVE_TOLERANCE * (width or _WIDTH_OF_A_SPOT))


def origin_for_float32(points: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Zero if the points fit float32 where they are, else whole numbers in their middle."""
    if fits_float32(points):
        return np.zeros(3)
    middle = np.median(points[np.isfinite(points).all(axis=1)], axis=0)
    return np.asarray(middle.round(), dtype=np.float64)
