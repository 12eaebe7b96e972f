"""`spconv.utils`: voxel generators for NumPy, which data loaders may call after a fork."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfield.compat.spconv._generator import Generator
from nearfield.compat.spconv.tensorview import Tensor

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]


class _Point2Voxel(Generator):
    _AXES: int

    def __init__(self, vsize_xyz: Sequence[float], *others: Any, **options: Any) -> None:
        super().__init__(vsize_xyz, *others, **options)
        if self.ndim != self._AXES:
            raise ValueError(
                f"{type(self).__name__}: vsize_xyz must have {self._AXES} entries, got {vsize_xyz}"
            )

    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        """Voxels padded with zeros, their coordinates as z, y, x, and their counts of points."""
        return self._run(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Tensor, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        """The same, padded with each voxel's mean."""
        return self._run(points, empty_mean=True)

    def _run(self, points: Tensor, *, empty_mean: bool) -> tuple[Tensor, ...]:
        array = points.numpy_view().astype(np.float32, copy=False)
        results = self._generate(np, array, self._axes, empty_mean)
        return tuple(Tensor(np.ascontiguousarray(x)) for x in results[:3])


class Point2VoxelCPU1d(_Point2Voxel):
    _AXES = 1


class Point2VoxelCPU2d(_Point2Voxel):
    _AXES = 2


class Point2VoxelCPU3d(_Point2Voxel):
    _AXES = 3


class Point2VoxelCPU4d(_Point2Voxel):
    _AXES = 4
