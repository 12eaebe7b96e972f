"""The point sets of the workloads: seeded, float32. The peers were timed on exactly these."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import Data

Points = NDArray[np.float32]


def squared_distances(points: Points, query: Points) -> Points:
    """With the bits that every device has to give."""
    total = np.zeros(len(points), np.float32)
    for axis, coordinate in enumerate(query):
        total += np.square(points[:, axis] - coordinate)
    return total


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


def uniform(size: int) -> Points:
    return rng().random((size, 3), dtype=np.float32)


def crops(data: Data, batch: int, size: int) -> Points:
    """[batch, size, 3]: half the points of each of some terrain patches, in the unit ball."""
    points, random = terrain(data), rng()
    patches = []
    for centre in points[random.choice(len(points), batch)]:
        nearest = np.argsort(np.square(points - centre).sum(axis=1), kind="stable")
        patch = points[random.permutation(nearest[: 2 * size])[:size]] - centre
        patches.append(patch / np.linalg.norm(patch, axis=1).max())
    return np.array(patches, np.float32)
