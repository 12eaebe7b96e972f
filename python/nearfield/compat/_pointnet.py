"""The PointNet++ ops that Open3D and pointnet2_ops share: dense batches, and channels first."""

from typing import Any

import torch

import nearfield as nf
from nearfield._ops.grouping import SPREAD
from nearfield._runtime.call import Call
from nearfield.compat._errors import require_rank


def sample(op: str, points: torch.Tensor, count: int) -> torch.Tensor:
    """Index 0 repeats once every position is taken."""
    require_rank(op, 3, points=points)
    distinct = min(count, max(points.shape[1], 1))
    picks = nf.farthest_point_sample(points, distinct, index_dtype="int32", distinct=False)
    padded = picks if distinct == count else torch.nn.functional.pad(picks, (0, count - distinct))
    return padded.clamp_(min=0)


def ball_query(points: torch.Tensor, centers: torch.Tensor, radius: float, nsample: int) -> Any:
    require_rank("ball_query", 3, points=points)
    found = nf.ball_query(points, centers, radius=radius, nsample=nsample, index_dtype="int32")
    return found if points.shape[1] else found.zero_()


def three_nn(queries: torch.Tensor, points: torch.Tensor, *, squared: bool) -> tuple[Any, Any]:
    require_rank("three_nn", 3, queries=queries, points=points)
    found = nf.knn(points.detach(), queries.detach(), k=3, squared=squared, index_dtype="int32")
    return found.distances, found.indices.clamp_(min=0)


def channels_first(values: torch.Tensor) -> torch.Tensor:
    """Row-major, since clients take views of the results."""
    return values.movedim(-1, 1).contiguous()


def gather(op: str, features: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    require_rank(op, 3, features=features)
    return channels_first(nf.gather(features.transpose(1, 2), indices))


def interpolate(
    op: str, features: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    require_rank(op, 3, features=features, indices=indices, weights=weights)
    return channels_first(nf.interpolate(features.transpose(1, 2), indices, weights.detach()))


def spread(
    op: str, gradient: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor, size: int
) -> torch.Tensor:
    """The adjoint of `interpolate`, for features of `size` points."""
    require_rank(op, 3, gradient=gradient, indices=indices, weights=weights)
    batch, channels, _ = gradient.shape
    call = Call(op, "gradient", gradient)
    shape = batch, call.integer("size", size), channels
    arguments = {"values": gradient.transpose(1, 2), "indices": indices, "weights": weights}
    return channels_first(SPREAD.run(call, arguments | {"shape": shape, "check": True})[0])
