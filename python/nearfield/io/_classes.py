"""The classes of LAS, in any format that has a column for them."""

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import PointCloud
from nearfield.io._names import find_name

NOISE_CLASS = 7  # "Low point (noise)".
_HIGH_NOISE_CLASS = 18


def is_marked(cloud: PointCloud) -> NDArray[np.bool_]:
    """The finite points that are noise or withheld, which no measurement should take in."""
    numbers = {n: v for n, v in cloud.attributes.items() if v.ndim == 1 and v.dtype.kind in "iuf"}
    marked = np.zeros(len(cloud.points), bool)
    if name := find_name(numbers, "classification"):
        marked |= (numbers[name] == NOISE_CLASS) | (numbers[name] == _HIGH_NOISE_CLASS)
    if name := find_name(numbers, "withheld"):
        marked |= numbers[name] > 0
    marked[marked] = np.isfinite(cloud.points[marked]).all(axis=1)
    return marked
