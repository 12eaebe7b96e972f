"""PointNet++ on stacked clouds. Each `cnt` holds their sizes."""

import itertools
from typing import Any

import torch
from torch import Tensor

import nearfield as nf
from nearfield.compat import _pointnet, _stacked
from nearfield.compat.pcdet import _vector_pool
from nearfield.compat.pcdet._common import both_splits, compiled, fill, splits_from
from nearfield.compat.pcdet._vector_pool import *  # noqa: F403
from nearfield.compat.pcdet.pointnet2_batch import SAMPLING_THREADS, farthest_point_sampling_wrapper

__all__ = [
    "ball_query_wrapper",
    "farthest_point_sampling_wrapper",
    "group_points_grad_wrapper",
    "group_points_wrapper",
    "stack_farthest_point_sampling_wrapper",
    "three_interpolate_grad_wrapper",
    "three_interpolate_wrapper",
    "three_nn_wrapper",
    "voxel_query_wrapper",
]
__all__ += _vector_pool.__all__


def _for_each_row(of_clouds: Tensor, row_cnt: Tensor, rows: Tensor) -> Tensor:
    """[M, 1]"""
    values, splits = of_clouds.int()[:, None], splits_from(row_cnt)
    return nf.segment_expand(values, splits=splits, num_rows=len(rows))  # type: ignore[no-any-return]


def _fill_balls(idx: Tensor, found: Tensor) -> None:
    """A short row is padded with its first point, and an empty one only marked in column 0."""
    first = found[:, :1]
    fill(idx, found.where(found >= 0, first).where(first >= 0, idx))
    idx[:, :1] = first.clamp(min=-1)


@compiled
def ball_query_wrapper(
    B: int,
    M: int,
    radius: float,
    nsample: int,
    new_xyz: Tensor,
    new_cnt: Tensor,
    xyz: Tensor,
    cnt: Tensor,
    idx: Tensor,
) -> None:
    """The indices count within each cloud."""
    splits = both_splits(cnt, new_cnt)
    found = nf.ball_query(
        xyz, new_xyz, radius=radius, nsample=nsample, pad=-1, index_dtype="int32", **splits
    )
    _fill_balls(idx, found - _for_each_row(splits["point_splits"][:-1], new_cnt, found))


@compiled
def voxel_query_wrapper(
    M: int,
    Z: int,
    Y: int,
    X: int,
    nsample: int,
    radius: float,
    rz: int,
    ry: int,
    rx: int,
    new_xyz: Tensor,
    xyz: Tensor,
    coords: Tensor,
    table: Tensor,
    idx: Tensor,
) -> None:
    _fill_balls(
        idx,
        nf.voxel_query(
            xyz, new_xyz, coords, table, reach=(rz, ry, rx), radius=radius, nsample=nsample
        ),
    )


def _through_all_clouds(idx: Tensor, idx_cnt: Tensor, cnt: Tensor) -> Tensor:
    """An index outside its cloud stays out of range. Callers put 0 where a cloud is empty."""
    starts, sizes = (_for_each_row(x, idx_cnt, idx) for x in (splits_from(cnt)[:-1], cnt))
    return (idx + starts).where((idx >= 0) & (idx < sizes), -1 - (idx != 0).int())


@compiled
def group_points_wrapper(
    B: int,
    M: int,
    C: int,
    S: int,
    features: Tensor,
    cnt: Tensor,
    idx: Tensor,
    idx_cnt: Tensor,
    out: Tensor,
) -> None:
    fill(out, nf.gather(features, _through_all_clouds(idx, idx_cnt, cnt)).transpose(1, 2))


@compiled
def group_points_grad_wrapper(
    B: int,
    M: int,
    C: int,
    N: int,
    S: int,
    grad_out: Tensor,
    idx: Tensor,
    idx_cnt: Tensor,
    cnt: Tensor,
    grad: Tensor,
) -> None:
    indices = _through_all_clouds(idx, idx_cnt, cnt)
    grad += _pointnet.spread_rows(
        "group_points_grad", grad_out.transpose(1, 2), indices, None, grad.shape
    )


@compiled
def stack_farthest_point_sampling_wrapper(
    xyz: Tensor, temp: Tensor, cnt: Tensor, idx: Tensor, picks: Tensor
) -> None:
    splits = splits_from(cnt)
    bounds = itertools.pairwise(splits.tolist())
    order = torch.cat(
        [
            _pointnet.tie_order(end - start, SAMPLING_THREADS, xyz.device) + start
            for start, end in bounds
        ]
    )
    found = _stacked.sample(
        "stack_farthest_point_sampling", nf.gather(xyz, order), splits, picks.tolist()
    )
    fill(idx, order[found])


@compiled
def three_nn_wrapper(
    unknown: Tensor,
    unknown_cnt: Tensor,
    known: Tensor,
    known_cnt: Tensor,
    dist2: Tensor,
    idx: Tensor,
) -> None:
    """A spare slot names the cloud's first row."""
    splits = both_splits(known_cnt, unknown_cnt)
    found: Any = nf.knn(known, unknown, k=3, squared=True, index_dtype="int32", **splits)
    fill(dist2, found.distances)
    fill(idx, found.indices.maximum(_for_each_row(splits["point_splits"][:-1], unknown_cnt, idx)))


@compiled
def three_interpolate_wrapper(features: Tensor, idx: Tensor, weight: Tensor, out: Tensor) -> None:
    fill(out, nf.interpolate(features, idx, weight))


@compiled
def three_interpolate_grad_wrapper(
    grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor
) -> None:
    grad += _pointnet.spread_rows("three_interpolate_grad", grad_out, idx, weight, grad.shape)
