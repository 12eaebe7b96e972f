"""PointNet++ on dense batches, with channels first. The sizes in front repeat the tensors' own."""

from torch import Tensor

import nearfield as nf
from nearfield.compat import _pointnet
from nearfield.compat._errors import require_rank
from nearfield.compat.pcdet._common import compiled, fill

__all__ = [
    "ball_query_wrapper",
    "farthest_point_sampling_wrapper",
    "gather_points_grad_wrapper",
    "gather_points_wrapper",
    "group_points_grad_wrapper",
    "group_points_wrapper",
    "three_interpolate_grad_wrapper",
    "three_interpolate_wrapper",
    "three_nn_wrapper",
]

SAMPLING_THREADS = 1024


@compiled
def ball_query_wrapper(
    B: int, N: int, M: int, radius: float, nsample: int, new_xyz: Tensor, xyz: Tensor, idx: Tensor
) -> None:
    """The row of a ball without points stays."""
    require_rank("ball_query", 3, xyz=xyz)
    found, counts = nf.ball_query(
        xyz, new_xyz, radius=radius, nsample=nsample, return_counts=True, index_dtype="int32"
    )
    fill(idx, found.where(counts[..., None] > 0, idx))


@compiled
def farthest_point_sampling_wrapper(
    B: int, N: int, M: int, xyz: Tensor, temp: Tensor, idx: Tensor
) -> None:
    fill(idx, _pointnet.sample_by_threads("farthest_point_sampling", xyz, M, SAMPLING_THREADS))


@compiled
def gather_points_wrapper(
    B: int, C: int, N: int, M: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    require_rank("gather_points", 3, features=features)
    fill(out, nf.gather(features.transpose(1, 2), idx).movedim(-1, 1))


@compiled
def gather_points_grad_wrapper(
    B: int, C: int, N: int, M: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    sums = _pointnet.spread_rows(
        "gather_points_grad", grad_out.movedim(1, -1), idx, None, (B, N, C)
    )
    grad += sums.transpose(1, 2)


def group_points_wrapper(
    B: int, C: int, N: int, M: int, S: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    gather_points_wrapper(B, C, N, M, features, idx, out)


def group_points_grad_wrapper(
    B: int, C: int, N: int, M: int, S: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    gather_points_grad_wrapper(B, C, N, M, grad_out, idx, grad)


@compiled
def three_nn_wrapper(
    B: int, n: int, m: int, unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    squares, indices = _pointnet.three_nn(unknown, known, squared=True)
    fill(dist2, squares)
    fill(idx, indices)


@compiled
def three_interpolate_wrapper(
    B: int, C: int, m: int, n: int, features: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    fill(out, _pointnet.interpolate("three_interpolate", features, idx, weight))


@compiled
def three_interpolate_grad_wrapper(
    B: int, C: int, n: int, m: int, grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor
) -> None:
    grad += _pointnet.spread("three_interpolate_grad", grad_out, idx, weight, m)
