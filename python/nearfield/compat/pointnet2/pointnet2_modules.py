"""Set abstraction and feature propagation, with the original's `state_dict` keys."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn

import nearfield as nf
from nearfield.compat.pointnet2 import pointnet2_utils as utils

__all__ = ["PointnetFPModule", "PointnetSAModule", "PointnetSAModuleMSG", "build_shared_mlp"]


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    """Takes [B, C, M, S] through these numbers of channels."""
    mlp = nn.Sequential()
    for inputs, outputs in pairwise(mlp_spec):
        norm = [nn.BatchNorm2d(outputs)] if bn else []
        mlp.extend([nn.Conv2d(inputs, outputs, 1, bias=not bn), *norm, nn.ReLU(inplace=True)])
    return mlp


class PointnetSAModuleMSG(nn.Module):
    """Samples `npoint` centres, and pools a ball of each radius. None pools the whole cloud."""

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[Any],
        nsamples: Sequence[Any],
        mlps: Sequence[Sequence[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        if not len(radii) == len(nsamples) == len(mlps):
            raise AssertionError(
                "PointnetSAModuleMSG: radii, nsamples and mlps must match in length"
            )
        self.npoint = npoint
        self.groupers = nn.ModuleList(
            utils.GroupAll(use_xyz) if npoint is None else utils.QueryAndGroup(*ball, use_xyz)
            for ball in zip(radii, nsamples, strict=True)
        )
        self.mlps = nn.ModuleList(
            build_shared_mlp([first + 3 * use_xyz, *rest], bn) for first, *rest in mlps
        )

    def forward(
        self, xyz: torch.Tensor, features: torch.Tensor | None = None
    ) -> tuple[torch.Tensor | None, torch.Tensor]:
        centres = None
        if self.npoint is not None:
            centres = nf.gather(xyz, utils.furthest_point_sample(xyz, self.npoint), check=False)
        scales = [
            mlp(group(xyz, centres, features)).max(dim=3).values
            for group, mlp in zip(self.groupers, self.mlps, strict=True)
        ]
        return centres, torch.cat(scales, dim=1)


class PointnetSAModule(PointnetSAModuleMSG):
    """The same with one radius."""

    def __init__(
        self,
        mlp: Sequence[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Carries features from the `known` points to the `unknown` ones, by inverse distance."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: torch.Tensor,
        known: torch.Tensor | None,
        unknow_feats: torch.Tensor | None,
        known_feats: torch.Tensor,
    ) -> Any:
        if known is None:
            carried = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distances, idx = utils.three_nn(unknown, known)
            closeness = 1 / (distances + 1e-8)
            shares = closeness / closeness.sum(2, keepdim=True)
            carried = utils.three_interpolate(known_feats, idx, shares)
        if unknow_feats is not None:
            carried = torch.cat([carried, unknow_feats], dim=1)
        return self.mlp(carried[..., None]).squeeze(-1)
