"""The point sets of the workloads: seeded, float32. The peers were timed on exactly these."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import Data

Points = NDArray[np.float32]


def rng() -> np.random.Generator:
    return np.random.default_rng(20261225)


def room(data: Data) -> Points:
    """Tripod laser scan, 112,586 points: most are doubled, and density spans 1000x."""
    return data.scan("room")


def terrain(data: Data) -> Points:
    """Airborne LiDAR, 486,800 points, moved from UTM coordinates to the origin."""
    points = data.scan("terrain")
    return np.asarray(points - points.min(axis=0))


def city(data: Data) -> Points:
    """Twenty terrain tiles side by side, shuffled: 9,736,000 points."""
    tile = terrain(data)
    step = tile.max(axis=0) + np.float32(1)
    tiles = [tile + step * np.array([i, j, 0], np.float32) for i in range(5) for j in range(4)]
    return rng().permutation(np.concatenate(tiles))


def fluid(side: int) -> Points:
    """side**3 particles on a jittered lattice of spacing 0.05, shuffled as in a mixed fluid."""
    random = rng()
    lattice = np.indices((side,) * 3).reshape(3, -1).T * 0.05
    jittered = lattice + random.uniform(-0.02, 0.02, lattice.shape)
    return np.ascontiguousarray(random.permutation(jittered), dtype=np.float32)
