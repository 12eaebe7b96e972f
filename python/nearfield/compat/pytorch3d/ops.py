"""Searches and sampling on [B, P, D] clouds, of which only the first `lengths` points count."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

import nearfield as nf
from nearfield.compat._clusters import random_starts
from nearfield.compat._errors import raising, require_rank

__all__ = ["ball_query", "knn_gather", "knn_points", "sample_farthest_points"]

_Lengths: TypeAlias = torch.Tensor | None


class KNN(NamedTuple):
    dists: torch.Tensor
    idx: torch.Tensor
    knn: torch.Tensor | None


_KNN = KNN  # The original's name, by which clients import it.


@raising(ValueError)
def knn_points(
    p1: torch.Tensor,
    p2: torch.Tensor,
    lengths1: _Lengths = None,
    lengths2: _Lengths = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> KNN:
    """The K nearest in `p2` of each point of `p1`, with squared or L1 distances, padded with 0.

    A slot that stays empty only because a point is not finite has the distance NaN.
    """
    if norm not in (1, 2):
        raise ValueError(f"knn_points: norm must be 1 or 2, got {norm!r}")
    queries, points = _sets("knn_points", p1, p2, lengths1, lengths2)
    if norm == 2:
        found = nf.knn(points, queries, k=K, squared=True)
        dists: Any = found.distances
    else:
        found = nf.knn(points, queries, k=K, metric="l1", return_distances=False)
        vectors = nf.pair_vectors(p2, p1, found)
        dists = vectors.where(vectors >= 0, -vectors).sum(-1)  # which has a slope at 0 too
    dists = dists.where(found.indices >= 0, torch.nan)
    if lengths1 is not None:
        dists = dists.where(within(lengths1.to(dists.device), p1.shape[1])[..., None], 0)
    if lengths2 is not None or p2.shape[1] < K:
        dists = dists.where(_filled_slots("knn_points", p2, lengths2, K), 0)
    idx = found.indices.clamp(min=0)
    return KNN(dists, idx, knn_gather(p2, idx, lengths2) if return_nn else None)


@raising(ValueError)
def knn_gather(x: torch.Tensor, idx: torch.Tensor, lengths: _Lengths = None) -> torch.Tensor:
    """[B, L, K, U] from `x`, [B, M, U]. The slots from a cloud's length on are 0."""
    require_rank("knn_gather", 3, x=x, idx=idx)
    if lengths is not None or idx.shape[2] > x.shape[1]:
        idx = idx.where(_filled_slots("knn_gather", x, lengths, idx.shape[2]), -1)
    return nf.gather(x, idx)  # type: ignore[no-any-return]


@raising(ValueError)
def ball_query(
    p1: torch.Tensor,
    p2: torch.Tensor,
    lengths1: _Lengths = None,
    lengths2: _Lengths = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
    skip_points_outside_cube: bool = False,
) -> KNN:
    """The K lowest indices of `p2` nearer than the radius. -1 pads `idx`, and 0 the rest."""
    queries, points = _sets("ball_query", p1, p2, lengths1, lengths2)
    idx = nf.ball_query(points, queries, radius=radius, nsample=K, pad=-1)
    near = nf.gather(p2, idx.clone() if p2.requires_grad else idx, check=False)
    dists = (near - p1[:, :, None]).where(idx[..., None] >= 0, 0).square().sum(-1)
    return KNN(dists, idx, near if return_nn else None)


@raising(ValueError)
def sample_farthest_points(
    points: torch.Tensor,
    lengths: _Lengths = None,
    K: int | Sequence[int] | torch.Tensor = 50,
    random_start_point: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The picked points, as float32 and padded with 0, and their indices, padded with -1."""
    op = "sample_farthest_points"
    require_rank(op, 3, points=points)
    batch, size, _ = points.shape
    wanted = torch.as_tensor(K, device="cpu")
    if wanted.ndim > 0 and wanted.shape != (batch,):
        raise ValueError(f"{op}: K must be one number or {batch}, got shape {tuple(wanted.shape)}")
    points = points.float()
    candidates = _without_padding(op, points.detach(), lengths)
    sizes = torch.full((batch,), size, device="cpu") if lengths is None else lengths.cpu()
    idx = nf.farthest_point_sample(
        candidates,
        sizes.minimum(wanted).tolist(),
        start=random_starts(sizes) if random_start_point else 0,
        distinct=False,
    )
    picked = torch.nn.functional.pad(idx, (0, int(wanted.max()) - idx.shape[1]), value=-1)
    return nf.gather(points, picked.clone(), check=False), picked


def within(lengths: torch.Tensor, size: int) -> torch.Tensor:
    """[B, size]: whether each slot comes before its cloud's length."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def _filled_slots(op: str, points: torch.Tensor, lengths: _Lengths, count: int) -> torch.Tensor:
    """Which of `count` slots in a row the cloud has enough points for."""
    if lengths is None:
        return torch.arange(count, device=points.device) < points.shape[1]
    return within(checked_lengths(op, points, lengths), count)[:, None]


def _sets(
    op: str, p1: torch.Tensor, p2: torch.Tensor, lengths1: _Lengths, lengths2: _Lengths
) -> tuple[torch.Tensor | None, torch.Tensor]:
    """The queries and the points of a native search."""
    require_rank(op, 3, p1=p1, p2=p2)
    same = p1 is p2 and lengths1 is lengths2
    return None if same else _without_padding(op, p1, lengths1), _without_padding(op, p2, lengths2)


def _without_padding(op: str, points: torch.Tensor, lengths: _Lengths) -> torch.Tensor:
    """A NaN matches nothing."""
    if lengths is None:
        return points
    used = within(checked_lengths(op, points, lengths), points.shape[1])
    return points.where(used[..., None], torch.nan)


def checked_lengths(op: str, points: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    batch, size, _ = points.shape
    if lengths.shape != (batch,):
        raise ValueError(f"{op}: lengths must have shape ({batch},), got {tuple(lengths.shape)}")
    if (bad := (lengths < 0) | (lengths > size)).any():
        raise ValueError(f"{op}: lengths must be from 0 to {size}, got {int(lengths[bad][0])}")
    return lengths.to(points.device)
