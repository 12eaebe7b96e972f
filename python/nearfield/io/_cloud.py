"""What a file holds, whatever its format."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class PointCloud:
    """The points of a file, in its order, rows with NaN included.

    Attributes:
        points: [N, 3], float32 or float64. The file's coordinates are `points + origin`.
        attributes: Every other per-point value, [N] or [N, C], under its name in the file.
        origin: [3], float64.
    """

    points: NDArray[np.floating[Any]]
    attributes: dict[str, NDArray[Any]]
    origin: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))
