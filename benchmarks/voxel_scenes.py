"""Generated scans as voxels: int32 [N, 4] of batch index, x, y and z, all distinct."""

from typing import Any

import numpy as np

SEED = 20261230


def turn(angle: float) -> np.ndarray:
    """Rotates row vectors about z."""
    c, s = np.cos(angle), np.sin(angle)
    return np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])


def shell(size: np.ndarray, lid: float) -> np.ndarray:
    """Points 1 cm apart on the four sides of a box, and on a level face at the height `lid`."""
    x, y, z = (np.arange(0, edge, 0.01) for edge in size)
    faces: list[tuple[Any, ...]] = [
        (x, y, lid),
        (x, 0, z),
        (x, size[1], z),
        (0, y, z),
        (size[0], y, z),
    ]
    return np.concatenate([np.stack(np.meshgrid(*face), axis=-1).reshape(-1, 3) for face in faces])


def room_scan(r: np.random.Generator) -> np.ndarray:
    """A floor, walls and furniture: slightly warped, turned, and with patches left unseen."""
    size = r.uniform([2.6, 2.2, 1.7], [3.6, 3.0, 2.1])
    parts = [shell(size, lid=0)]
    for _ in range(5):
        piece = r.uniform([0.3, 0.3, 0.4], [1.0, 0.7, 0.9])
        place = r.uniform(0.5, size - 0.7) * [1, 1, 0]
        parts.append(shell(piece, lid=piece[2]) @ turn(r.uniform(0, np.pi)) + place)
    points = np.concatenate(parts)
    points += 0.01 * np.sin(points @ r.normal(0, 3, (3, 3)))
    seen = np.sin(points @ r.normal(0, 4, (3, 6)) + r.uniform(0, 6, 6)).sum(axis=1) < 0.6
    return np.asarray(points[seen] @ turn(r.uniform(0, np.pi)))


def sweep(r: np.random.Generator, pitches: np.ndarray, steps: int) -> np.ndarray:
    """One turn of a LiDAR 1.8 m above a street of houses, cars and bushes, in firing order."""
    yaw, pitch = np.meshgrid((np.arange(steps) + 0.5) * 2 * np.pi / steps, np.radians(pitches))
    yaw, pitch = yaw.T.ravel(), pitch.T.ravel()
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)])
    reach = np.where(rays[2] < 0, -1.8 / rays[2], np.inf)
    # How many, their half sizes, their distance from the street's axis, and how far rays enter.
    for count, half, aside, depth in (
        (12, [5.0, 3.0, 4.0], (12, 22), 0.0),
        (12, [2.1, 0.9, 0.8], (3, 6), 0.0),
        (12, [1.2, 0.8, 1.0], (7, 11), 0.15),
    ):
        for _ in range(count):
            extent = r.uniform(0.8, 1.2, (3, 1)) * np.reshape(half, (3, 1))
            centre = [r.uniform(-40, 40), r.choice([-1, 1]) * r.uniform(*aside), extent[2, 0] - 1.8]
            ends = (np.reshape(centre, (3, 1)) + np.stack([-extent, extent])) / rays
            enter, leave = ends.min(axis=0).max(axis=0), ends.max(axis=0).min(axis=0)
            hit = np.flatnonzero((enter > 0) & (enter < leave))
            reach[hit] = np.minimum(reach[hit], enter[hit] + r.exponential(depth, len(hit)))
    points = (rays * (reach + r.normal(0, 0.015, len(reach))))[:, reach < 70].T
    points[:, 2] += points[:, :2] @ r.normal(0, 0.02, 2)
    return np.asarray(points @ turn(r.uniform(0, np.pi)))


def voxels(clouds: list[np.ndarray], size: float, by_cell: bool) -> np.ndarray:
    """Sorted, as a sorting voxelizer leaves them, or else in the order of their first points."""
    parts = []
    for batch, points in enumerate(clouds):
        cells = np.floor(points / size).astype(np.int64)
        cells -= cells.min(axis=0)
        first = np.unique(cells @ [1 << 40, 1 << 20, 1], return_index=True)[1]
        parts.append(np.insert(cells[first if by_cell else np.sort(first)], 0, batch, axis=1))
    return np.concatenate(parts).astype(np.int32)


def indoor() -> np.ndarray:
    """Four rooms at 2 cm, sorted: 285,415 voxels, with 11.0 of 27 cells filled on average."""
    r = np.random.default_rng(SEED)
    return voxels([room_scan(r) for _ in range(4)], 0.02, by_cell=True)


def lidar() -> np.ndarray:
    """Five sweeps of 64 beams at 7 cm, in firing order: 308,450 voxels, 6.0 of 27 filled."""
    r = np.random.default_rng(SEED)
    return voxels([sweep(r, np.linspace(-24, 2, 64), 2048) for _ in range(5)], 0.07, by_cell=False)


def small() -> np.ndarray:
    """One sweep of 32 beams at 10 cm, in firing order: 22,805 voxels, 5.0 of 27 filled."""
    r = np.random.default_rng(SEED)
    return voxels([sweep(r, np.linspace(-30, 10, 32), 1800)], 0.1, by_cell=False)


def shuffled() -> np.ndarray:
    """The rooms, with their rows in a random order."""
    return np.random.default_rng(SEED).permutation(indoor())


def tiny() -> np.ndarray:
    """The first 1,000 voxels of the rooms."""
    return indoor()[:1000]


SCENES = {make.__name__: make for make in (indoor, lidar, small, shuffled, tiny)}

# The U-Net that runs on them.
#: For each level from the finest on: the width after `down`, and the width and number of blocks.
ENCODER = ((32, 32, 2), (32, 64, 3), (64, 128, 4), (128, 256, 6))
#: From the coarsest on: the width after `up` and of the two blocks.
DECODER = (256, 128, 96, 96)
IN_CHANNELS, CLASSES = 6, 20


def make_splits(rows: int, mean: float) -> np.ndarray:
    """The rows of voxels, with log-normal lengths."""
    rng = np.random.default_rng(0)
    ends = np.ceil(rng.lognormal(np.log(mean) - 0.54, 1.0, rows)).astype(np.int64).cumsum()
    return np.concatenate([[0], ends[ends < rows], [rows]])
