"""Voxels by a dictionary of cells."""

from collections import defaultdict
from itertools import pairwise

import numpy as np


def wide(points):
    return points.astype(np.promote_types(points.dtype, np.float32))


def _members(points, point_splits, cells_of, max_points=None, max_voxels=None):
    """For each cloud, its cells in order with their points."""
    clouds = []
    for begin, end in pairwise([0, len(points)] if point_splits is None else point_splits):
        by_cell = defaultdict(list)
        for index, cell in enumerate(cells_of(wide(points[begin:end])), begin):
            if np.isfinite(cell).all():
                by_cell[tuple(map(int, cell))].append(index)
        cells = sorted(by_cell, key=lambda cell: cell[::-1])[:max_voxels]
        clouds.append([(cell, by_cell[cell][:max_points]) for cell in cells])
    return clouds


def _as_arrays(clouds, points):
    voxels = [voxel for cloud in clouds for voxel in cloud]
    point_voxels = np.full(len(points), -1)
    for number, (_, members) in enumerate(voxels):
        point_voxels[members] = number
    return {
        "coordinates": np.int32([cell for cell, _ in voxels]).reshape(-1, points.shape[1]),
        "indices": np.int64([index for _, members in voxels for index in members]),
        "splits": np.cumsum([0, *(len(members) for _, members in voxels)]),
        "voxel_splits": np.cumsum([0, *map(len, clouds)]),
        "point_voxels": point_voxels,
    }


def voxelize(points, voxel_size, *, origin=0, bounds=None, point_splits=None, **caps):
    def cells_of(cloud):
        real = cloud.dtype.type
        cells = np.floor((cloud - real(origin)) * (1 / real(voxel_size)))
        if bounds is not None:
            cells[(cloud < real(bounds[0])) | (cloud > real(bounds[1]))] = np.nan
        return cells

    return _as_arrays(_members(points, point_splits, cells_of, **caps), points)


def kpconv_voxels(points, voxel_size, *, point_splits=None, max_voxels=None):
    def cells_of(cloud):
        size = cloud.dtype.type(voxel_size)
        lowest = cloud[np.isfinite(cloud).all(1)].min(0, initial=1e9)
        return np.floor((cloud - np.floor(lowest * (1 / size)) * size) / size)

    return _as_arrays(_members(points, point_splits, cells_of, None, max_voxels), points)


def rows(voxels):
    return np.split(voxels["indices"], voxels["splits"][1:])[:-1]


def pooled(values, voxels, reduce):
    """`reduce(members)` of each voxel, as an array like the values."""
    found = [reduce(members) for members in rows(voxels)]
    return np.array(found).reshape(len(found), *values.shape[1:]).astype(values.dtype)


def means(values, voxels):
    return pooled(values, voxels, lambda members: values[members].mean(0, dtype=np.float64))
