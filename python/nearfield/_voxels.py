"""The results of the voxel ops."""

from typing import NamedTuple

from nearfield._runtime.call import Array


class Voxels(NamedTuple):
    """V occupied voxels with K points, by cloud and then by cell, the last axis most significant.

    Attributes:
        coordinates: [V, D] int32: the cells.
        indices: [K]: the points by voxel, rising in each. -1 in unused slots.
        splits: [V + 1]: voxel v has `indices[splits[v]:splits[v + 1]]`.
        voxel_splits: [B + 1]: likewise the voxels of each cloud.
        point_voxels: [N]: the voxel that lists each point, or -1.
        overflow: 0-d int64, on the device: how many voxels did not fit the `capacity`.
    """

    coordinates: Array
    indices: Array
    splits: Array
    voxel_splits: Array
    point_voxels: Array
    overflow: Array


class PooledVoxels(NamedTuple):
    """A row of `points` and of `features` for each of the `voxels`."""

    points: Array
    features: Array | None
    voxels: Voxels


class Subsample(NamedTuple):
    """A row of `points`, of `features` and of `labels` for each of the `voxels`."""

    points: Array
    features: Array | None
    labels: Array | None
    voxels: Voxels
