"""`spconv.pytorch.utils`: the voxel generator for tensors."""

from collections.abc import Sequence
from typing import Any

import torch

import nearfield as nf
from nearfield.compat.spconv._generator import Generator

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel(Generator):
    """It runs where the points are, and gives the same voxels on every device."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = "cpu",
    ) -> None:
        super().__init__(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        self.device = torch.device(device)

    def __call__(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, ...]:
        """Voxels, their coordinates as z, y, x, and their counts of points."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: torch.Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[torch.Tensor, ...]:
        """Those, and each point's voxel, or -1."""
        points = pc.detach().float()
        return tuple(self._generate(torch, points, points.new_tensor(self._axes), empty_mean))


def gather_features_by_pc_voxel_id(
    seg_res_features: torch.Tensor, pc_voxel_id: torch.Tensor, invalid_value: float = 0
) -> Any:
    """Each point's row of the voxels' features."""
    return nf.gather(seg_res_features, pc_voxel_id.to(seg_res_features.device), fill=invalid_value)
