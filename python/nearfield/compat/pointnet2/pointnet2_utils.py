"""Points are [B, N, 3], features [B, C, N], and indices int32 and local to each cloud."""

from typing import Any

import torch

from nearfield.compat import _pointnet
from nearfield.compat._errors import raising

__all__ = [
    "BallQuery",
    "FurthestPointSampling",
    "GatherOperation",
    "GroupAll",
    "GroupingOperation",
    "QueryAndGroup",
    "ThreeInterpolate",
    "ThreeNN",
    "ball_query",
    "furthest_point_sample",
    "gather_operation",
    "grouping_operation",
    "three_interpolate",
    "three_nn",
]


@raising(RuntimeError)
def furthest_point_sample(xyz: torch.Tensor, npoint: int) -> torch.Tensor:
    """[B, npoint], starting at 0. Ties go as in the original's kernel."""
    return _pointnet.sample_by_threads("furthest_point_sample", xyz, npoint, 512)


@raising(RuntimeError)
def gather_operation(features: torch.Tensor, idx: torch.Tensor) -> torch.Tensor:
    """[B, C, M] for `idx`, [B, M]."""
    return _pointnet.gather("gather_operation", features, idx)


@raising(RuntimeError)
def grouping_operation(features: torch.Tensor, idx: torch.Tensor) -> torch.Tensor:
    """[B, C, M, S] for `idx`, [B, M, S]."""
    return _pointnet.gather("grouping_operation", features, idx)


@raising(RuntimeError)
def ball_query(radius: float, nsample: int, xyz: torch.Tensor, new_xyz: torch.Tensor) -> Any:
    """[B, M, nsample]: the lowest indices nearer than the radius, padded with the first."""
    return _pointnet.ball_query(xyz, new_xyz, radius, nsample)


@raising(RuntimeError)
def three_nn(unknown: torch.Tensor, known: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The distances and indices of the three nearest in `known`, each [B, n, 3]."""
    return _pointnet.three_nn(unknown, known, squared=False)


@raising(RuntimeError)
def three_interpolate(
    features: torch.Tensor, idx: torch.Tensor, weight: torch.Tensor
) -> torch.Tensor:
    """[B, C, n]: the weighted sums. Only the features get a gradient."""
    return _pointnet.interpolate("three_interpolate", features, idx, weight)


class FurthestPointSampling:
    apply = staticmethod(furthest_point_sample)


class GatherOperation:
    apply = staticmethod(gather_operation)


class GroupingOperation:
    apply = staticmethod(grouping_operation)


class BallQuery:
    apply = staticmethod(ball_query)


class ThreeNN:
    apply = staticmethod(three_nn)


class ThreeInterpolate:
    apply = staticmethod(three_interpolate)


class QueryAndGroup(torch.nn.Module):
    """[B, 3 + C, M, nsample]: the offsets of each centre's neighbours, and their features."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(
        self, xyz: torch.Tensor, new_xyz: torch.Tensor, features: torch.Tensor | None = None
    ) -> torch.Tensor:
        if features is None and not self.use_xyz:
            raise AssertionError("QueryAndGroup: features must be given unless use_xyz is set")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz)
        parts = [] if features is None else [grouping_operation(features, idx)]
        if self.use_xyz:
            centres = new_xyz.transpose(1, 2)[..., None]
            parts.insert(0, grouping_operation(xyz.transpose(1, 2), idx) - centres)
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


class GroupAll(torch.nn.Module):
    """[B, 3 + C, 1, N]: the whole cloud as one group, uncentred."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: torch.Tensor, new_xyz: Any, features: torch.Tensor | None = None
    ) -> torch.Tensor:
        parts = [xyz.transpose(1, 2)] if self.use_xyz or features is None else []
        return torch.cat(parts if features is None else [*parts, features], dim=1)[:, :, None]
