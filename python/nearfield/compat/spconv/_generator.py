"""What spconv's voxel generators for NumPy and for PyTorch share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import nearfield as nf
from nearfield._runtime.call import Array


class Generator:
    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        name, size = type(self).__name__, np.asarray(vsize_xyz, np.float32)
        bounds = np.asarray(coors_range_xyz, np.float32)
        if size.ndim != 1 or bounds.shape != (2 * len(size),) or not (size > 0).all():
            raise ValueError(
                f"{name}: vsize_xyz must be positive, and coors_range_xyz have a minimum and a "
                f"maximum for each of its entries, got {vsize_xyz} and {coors_range_xyz}"
            )
        if num_point_features < len(size) or min(max_num_voxels, max_num_points_per_voxel) < 1:
            raise ValueError(
                f"{name}: num_point_features must be at least {len(size)}, and both limits at "
                f"least 1, got {num_point_features}, {max_num_voxels}, {max_num_points_per_voxel}"
            )
        low, high = bounds.reshape(2, -1)
        # Halves round up, and not to even as NumPy's `round` has them.
        cells = np.floor(((high - low) / size).astype(np.float64) + 0.5)
        self._axes = np.stack([low, size, cells.astype(np.float32)])
        self.ndim, self.num_point_features = len(size), num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        self.vsize, self.grid_size = size[::-1].tolist(), cells[::-1].astype(int).tolist()
        self.coors_range = [*low[::-1].tolist(), *high[::-1].tolist()]

    def _generate(self, xp: Any, points: Array, axes: Array, empty_mean: bool) -> list[Array]:
        """Voxels, coordinates, counts and each point's voxel. `axes` is a copy of `_axes`."""
        if points.ndim != 2 or points.shape[1] != self.num_point_features:
            raise ValueError(
                f"{type(self).__name__}: points must have shape (N, {self.num_point_features}), "
                f"got {tuple(points.shape)}"
            )
        # spconv divides, where `nf.voxelize` would multiply by a rounded reciprocal.
        cells = xp.floor((points[:, : self.ndim] - axes[0]) / axes[1])
        found = nf.voxelize(cells, 1, bounds=(0, (self._axes[2] - 0.5).tolist()))
        order = xp.argsort(found.indices[found.splits[:-1]])  # by their first points
        ranks, order = xp.argsort(order), order[: self.max_num_voxels]
        members = nf.ragged_to_dense(
            found.indices, found.splits, self.max_num_points_per_voxel, fill=-1
        )
        members = nf.gather(members, order)
        voxels = nf.gather(points, members)
        counts = xp.asarray((members >= 0).sum(1), dtype=xp.int32)
        if empty_mean:
            means = voxels.sum(1) / xp.asarray(counts, dtype=voxels.dtype)[:, None]
            voxels = xp.where((members >= 0)[..., None], voxels, means[:, None])
        ranks = xp.where(ranks < self.max_num_voxels, ranks, -1)
        coordinates = xp.flip(nf.gather(found.coordinates, order), (1,))
        return [voxels, coordinates, counts, nf.gather(ranks, found.point_voxels, fill=-1)]
