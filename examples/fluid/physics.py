"""The constants and the time step of the fluid network, for NumPy and PyTorch alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

EXTENT = float(np.float32(0.225))
TIME_STEP = 0.02
#: The network's output is a change of position in these units.
OUTPUT_SCALE = 1 / 128


def advance(
    positions: Any, velocities: Any, gravity: Any, network: Callable[[Any, Any], Any]
) -> tuple[Any, Any]:
    """Let the particles fall freely, then move them by `network(positions, velocities)`."""
    falling = velocities + TIME_STEP * gravity
    fallen = positions + TIME_STEP * (velocities + falling) / 2
    moved = fallen + OUTPUT_SCALE * network(fallen, falling)
    return moved, (moved - positions) / TIME_STEP
