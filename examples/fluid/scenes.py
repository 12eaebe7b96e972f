"""Dam breaks: a block of water at rest in the corner of a closed box, with y up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_PARTICLE_SPACING = 0.05
_WALL_SPACING = 0.032


class Scene(NamedTuple):
    positions: Vectors
    velocities: Vectors
    walls: Vectors
    normals: Vectors  # Of the walls, facing the water.


def dam_break(block: Sequence[int], seed: int = 0) -> Scene:
    """`block` counts the particles along x, y and z."""
    lattice = (np.indices(block).reshape(3, -1).T + 1.5) * _PARTICLE_SPACING
    jitter = np.random.default_rng(seed).uniform(-0.002, 0.002, lattice.shape)
    positions = (lattice + jitter).astype(np.float32)
    size = np.maximum(np.multiply(block, (3.2, 1.5, 1)), np.add(block, 2)) * _PARTICLE_SPACING
    return Scene(positions, np.zeros_like(positions), *_box(size))


def _box(size: NDArray[np.float64]) -> tuple[Vectors, Vectors]:
    counts = np.round(size / _WALL_SPACING).astype(int)
    walls, normals = [], []
    for axis in range(3):
        cells = np.where(np.arange(3) == axis, 1, counts)
        face = (np.indices(tuple(cells)).reshape(3, -1).T + 0.5) * size / cells
        for place, facing in ((0, 1), (size[axis], -1)):
            face[:, axis] = place
            walls.append(face.astype(np.float32))
            normals.append(np.tile(facing * np.eye(3, dtype=np.float32)[axis], (len(face), 1)))
    return np.concatenate(walls), np.concatenate(normals)
