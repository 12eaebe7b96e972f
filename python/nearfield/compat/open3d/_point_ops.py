"""The ops of PointNet++ and PointRCNN, on dense batches. None has a gradient."""

from typing import NamedTuple

import torch
from torch import Tensor

import nearfield as nf
from nearfield.compat import _pointnet
from nearfield.compat._errors import raising, require_columns
from nearfield.compat._scripting import scriptable
from nearfield.compat.open3d._camera import upright


class ThreeNearest(NamedTuple):
    dist: Tensor
    idx: Tensor


class PooledBoxes(NamedTuple):
    features: Tensor
    flags: Tensor


@scriptable("open3d")
@raising(RuntimeError)
def furthest_point_sampling(points: Tensor, sample_size: int) -> Tensor:
    """[B, sample_size], starting at 0, which repeats once every position is taken."""
    return _pointnet.sample("furthest_point_sampling", points, sample_size)


@scriptable("open3d")
@raising(RuntimeError)
def ball_query(xyz: Tensor, center: Tensor, radius: float, nsample: int) -> Tensor:
    """[B, M, nsample]: the lowest indices nearer than the radius, padded with the first."""
    return _pointnet.ball_query(xyz, center, radius, nsample)  # type: ignore[no-any-return]


@scriptable("open3d")
@raising(RuntimeError)
def three_nn(query_pts: Tensor, data_pts: Tensor) -> ThreeNearest:
    """The squared distances and the indices of the three nearest."""
    return ThreeNearest(*_pointnet.three_nn(query_pts, data_pts, squared=True))


@scriptable("open3d")
@raising(RuntimeError)
def three_interpolate(points: Tensor, idx: Tensor, weights: Tensor) -> Tensor:
    """[B, C, M]: weighted sums of the features in `points`, [B, C, N]."""
    return _pointnet.interpolate("three_interpolate", points.detach(), idx, weights)


@scriptable("open3d")
@raising(RuntimeError)
def three_interpolate_grad(points: Tensor, idx: Tensor, weights: Tensor, N: int) -> Tensor:
    """[B, C, N]: the gradient of the features, from that of the result in `points`."""
    return _pointnet.spread("three_interpolate_grad", points, idx, weights, N)


@scriptable("open3d")
@raising(RuntimeError)
def nms(boxes: Tensor, scores: Tensor, nms_overlap_thresh: float) -> Tensor:
    """The kept indices among boxes (x_min, y_min, x_max, y_max, clockwise angle), best first.

    `scores` is [N] or [N, 1].
    """
    require_columns("nms", 2, 5, boxes=boxes)
    low, high, angle = boxes.detach().split([2, 2, 1], dim=1)  # type: ignore[no-untyped-call]
    scores = scores[:, 0] if scores.shape[1:] == (1,) else scores
    return nf.nms(torch.cat([(low + high) / 2, high - low, -angle], 1), scores, nms_overlap_thresh)  # type: ignore[no-any-return]


@scriptable("open3d")
@raising(RuntimeError)
def roi_pool(
    xyz: Tensor, boxes3d: Tensor, pts_feature: Tensor, sampled_pts_num: int
) -> PooledBoxes:
    """The points and features in each box (x, y, z, h, w, l, angle), and 1 for an empty box."""
    require_columns("roi_pool", 3, 3, xyz=xyz)
    require_columns("roi_pool", 3, 7, boxes3d=boxes3d)
    values = torch.cat([xyz, pts_feature], dim=2).detach()
    points = torch.stack(upright(xyz.detach()), dim=2)
    boxes = torch.stack(upright(boxes3d.detach(), sizes=(5, 4, 3)), dim=2)
    pooled, counts = nf.roi_pool(points, values, boxes, sampled_pts_num)
    return PooledBoxes(pooled, (counts == 0).int())
