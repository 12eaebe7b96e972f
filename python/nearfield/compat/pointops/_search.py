"""Searches and sampling. Spare slots hold -1 and a distance of 1e5."""

import itertools
from typing import Any, TypeAlias

import numpy as np
import torch

import nearfield as nf
from nearfield.compat import _stacked
from nearfield.compat._errors import raising, require_columns
from nearfield.compat._stacked import Pairs, splits_of

__all__ = [
    "ball_query",
    "batch2offset",
    "farthest_point_sampling",
    "knn_query",
    "offset2batch",
    "random_ball_query",
]

Optional: TypeAlias = torch.Tensor | None
Found: TypeAlias = tuple[torch.Tensor, torch.Tensor]

_FAR = 1e5
# The squared distance up to which a point is the centre itself, and so in its every ball.
_COINCIDENT = 1e-5


def _clouds(
    op: str, xyz: torch.Tensor, offset: torch.Tensor, new_xyz: Optional, new_offset: Optional
) -> tuple[torch.Tensor, dict[str, Any]]:
    """The queries, and the splits of both sets."""
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    require_columns(op, 2, 3, xyz=xyz, new_xyz=new_xyz)
    return new_xyz, {
        "point_splits": splits_of(offset, xyz),
        "query_splits": splits_of(new_offset, xyz),
    }


@raising(RuntimeError)
def knn_query(
    nsample: int,
    xyz: torch.Tensor,
    offset: torch.Tensor,
    new_xyz: Optional = None,
    new_offset: Optional = None,
) -> Found:
    """The indices and distances of the nearest points, each [M, nsample]."""
    queries, options = _clouds("knn_query", xyz, offset, new_xyz, new_offset)
    if queries is xyz and (new_offset is None or new_offset is offset):
        del options["query_splits"]
    else:
        options["queries"] = queries.detach()
    found: Any = nf.knn(xyz.detach(), k=nsample, index_dtype="int32", **options)
    return found.indices, found.distances.masked_fill_(found.indices < 0, _FAR)


def _shell(
    op: str, xyz: torch.Tensor, queries: torch.Tensor, outer: float, inner: float, **options: Any
) -> Pairs:
    if not inner < outer:
        raise AssertionError(f"{op}: min_radius must be below max_radius, got {inner} and {outer}")
    pairs = Pairs.within(xyz, queries, radius=max(abs(outer), 2 * _COINCIDENT**0.5), **options)
    low, high = (float(np.float32(radius) ** 2) for radius in (inner, outer))
    squares = pairs.distances
    return pairs.only((squares <= _COINCIDENT) | ((squares >= low) & (squares < high)))


def _rows(pairs: Pairs, nsample: int, spread: bool) -> Found:
    """A row that is too long gives its first pairs, or some from all along it."""
    splits = pairs.splits()
    counts = splits.diff()[:, None]
    ranks = torch.arange(nsample, device=splits.device)
    if spread:
        ranks = (ranks * (counts / counts.new_tensor(nsample)).clamp(min=1)).long()
    slots = (splits[:-1, None] + ranks).where(ranks < counts, -1)
    return (
        nf.gather(pairs.points.int(), slots, fill=-1, check=False),
        nf.gather(pairs.distances.sqrt(), slots, fill=_FAR, check=False),
    )


@raising(RuntimeError)
def ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: torch.Tensor,
    offset: torch.Tensor,
    new_xyz: Optional = None,
    new_offset: Optional = None,
) -> Found:
    """The centre and the points between two radii, nearest first and evenly thinned."""
    queries, splits = _clouds("ball_query", xyz, offset, new_xyz, new_offset)
    pairs = _shell("ball_query", xyz, queries, max_radius, min_radius, sort="distance", **splits)
    return _rows(pairs, nsample, spread=True)


@raising(RuntimeError)
def random_ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: torch.Tensor,
    offset: torch.Tensor,
    new_xyz: Optional = None,
    new_offset: Optional = None,
) -> Found:
    """The first of those points in one random order of each cloud."""
    queries, splits = _clouds("random_ball_query", xyz, offset, new_xyz, new_offset)
    bounds = itertools.pairwise([0, *offset.tolist()])
    parts = [
        torch.randperm(end - start, dtype=torch.int32, device=xyz.device) + start
        for start, end in bounds
    ]
    order = torch.cat(parts)
    pairs = _shell(
        "random_ball_query",
        nf.gather(xyz.detach(), order),
        queries,
        max_radius,
        min_radius,
        sort="index",
        **splits,
    )
    return _rows(pairs._replace(points=order[pairs.points]), nsample, spread=False)


@raising(RuntimeError)
def farthest_point_sampling(
    xyz: torch.Tensor, offset: torch.Tensor, new_offset: torch.Tensor
) -> torch.Tensor:
    """[M]: the picks of each cloud in their order, from its first point."""
    require_columns("farthest_point_sampling", 2, 3, xyz=xyz)
    counts = [end - start for start, end in itertools.pairwise([0, *new_offset.tolist()])]
    return _stacked.sample("farthest_point_sampling", xyz, splits_of(offset, xyz), counts)


def offset2batch(offset: torch.Tensor) -> torch.Tensor:
    return torch.repeat_interleave(splits_of(offset, offset).diff())


def batch2offset(batch: torch.Tensor) -> torch.Tensor:
    return batch.bincount().cumsum(0).int()
