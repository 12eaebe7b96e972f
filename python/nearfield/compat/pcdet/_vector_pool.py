"""The local lists and vector pooling of PV-RCNN++. Callers retry while a total exceeds its room."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

import nearfield as nf
from nearfield.compat._stacked import Pairs
from nearfield.compat.pcdet._common import both_splits, compiled, fill, splits_from

__all__ = [
    "query_stacked_local_neighbor_idxs_wrapper_stack",
    "query_three_nn_by_stacked_local_idxs_wrapper_stack",
    "vector_pool_grad_wrapper",
    "vector_pool_wrapper",
]

_LONGEST_LIST = 1000


def _neighbors(
    xyz: Tensor, cnt: Tensor, new_xyz: Tensor, new_cnt: Tensor, radius: float, kind: int
) -> Pairs:
    """In a ball for kind 1, and else in a cube."""
    metric = "l2" if kind == 1 else "linf"
    return Pairs.within(
        xyz, new_xyz, radius=radius, metric=metric, sort="index", **both_splits(cnt, new_cnt)
    )


def _fill_start(out: Tensor, values: Tensor) -> None:
    out[: len(values)] = values[: len(out)]


@compiled
def query_stacked_local_neighbor_idxs_wrapper_stack(
    xyz: Tensor,
    cnt: Tensor,
    new_xyz: Tensor,
    new_cnt: Tensor,
    lists: Tensor,
    start_len: Tensor,
    total: Tensor,
    room_per_query: int,
    radius: float,
    nsample: int,
    kind: int,
) -> None:
    longest = min(nsample, _LONGEST_LIST) if nsample > 0 else _LONGEST_LIST
    pairs = _neighbors(xyz, cnt, new_xyz, new_cnt, radius, kind).first(longest)
    splits = pairs.splits()
    _fill_start(lists, pairs.points)
    fill(start_len, torch.stack([splits[:-1], splits.diff()], 1))
    total += len(pairs.points)


@compiled
def query_three_nn_by_stacked_local_idxs_wrapper_stack(
    xyz: Tensor,
    new_xyz: Tensor,
    centres: Tensor,
    idx: Tensor,
    dist2: Tensor,
    lists: Tensor,
    start_len: Tensor,
    M: int,
    G: int,
) -> None:
    """Each list is a cloud that its query's centres search. Spare slots repeat the nearest."""
    starts, lengths = start_len.unbind(1)
    splits = splits_from(lengths)
    shifts = nf.segment_expand(starts - splits[:-1], splits=splits)
    members = nf.gather(lists, shifts + torch.arange(len(shifts), device=xyz.device))
    by_query = torch.arange(M + 1, device=xyz.device) * G
    found: Any = nf.knn(
        nf.gather(xyz, members),
        centres.reshape(-1, 3),
        k=3,
        squared=True,
        point_splits=splits,
        query_splits=by_query,
    )
    is_found = found.indices >= 0
    fill(
        idx,
        nf.gather(
            members, found.indices.where(is_found, found.indices[:, :1]), fill=-1, check=False
        ),
    )
    fill(dist2, found.distances.where(is_found, found.distances[:, :1]))


@compiled
def vector_pool_wrapper(
    xyz: Tensor,
    cnt: Tensor,
    features: Tensor,
    new_xyz: Tensor,
    new_cnt: Tensor,
    out: Tensor,
    local: Tensor,
    counts: Tensor,
    triples: Tensor,
    gx: int,
    gy: int,
    gz: int,
    radius: float,
    use_xyz: bool,
    room: int,
    nsample: int,
    kind: int,
    pooling: int,
) -> int:
    """Pooling 0 sums each cell's points, and 1 takes its first. Returns the number of triples."""
    if pooling not in (0, 1):
        raise ValueError(f"vector_pool: pooling must be 0 or 1, got {pooling}")
    num_cells = gx * gy * gz
    steps = xyz.new_tensor(np.float32(2 * radius) / np.array([gx, gy, gz], np.float32))

    def places_of(pairs: Pairs) -> tuple[Tensor, Tensor]:
        offsets = xyz[pairs.points] - new_xyz[pairs.queries]
        x, y, z = ((offsets + radius) / steps).floor().long().unbind(1)
        return offsets, pairs.queries * num_cells + ((x * gy + y) * gz + z).clamp(0, num_cells - 1)

    pairs = _neighbors(xyz, cnt, new_xyz, new_cnt, radius, kind)
    if pooling == 1:
        pairs = pairs.only(nf.segment_ranks(places_of(pairs)[1], num_segments=counts.numel()) == 0)
    if nsample > 0:
        pairs = pairs.first(nsample)
    offsets, places = places_of(pairs)
    parts = features.unflatten(1, (-1, out.shape[1] // num_cells))  # type: ignore[no-untyped-call]
    folded = parts.sum(1) if pooling == 0 else parts[:, -1]
    terms = [(out, nf.gather(folded, pairs.points)), (counts, torch.ones_like(places))]
    for target, values in [*terms, (local, offsets)] if use_xyz else terms:
        fill(
            target, nf.segment_reduce(values, ids=places, num_segments=counts.numel(), check=False)
        )
    _fill_start(triples, torch.stack([pairs.points, pairs.queries, places % num_cells], 1))
    return len(places)


@compiled
def vector_pool_grad_wrapper(
    grad_out: Tensor, counts: Tensor, triples: Tensor, grad: Tensor
) -> None:
    points, queries, cells = triples.long().unbind(1)
    shares = grad_out.reshape(counts.numel(), -1) / counts.view(-1, 1).clamp(min=1)
    sums = nf.segment_reduce(
        nf.gather(shares, queries * counts.shape[1] + cells), ids=points, num_segments=len(grad)
    )
    grad.unflatten(1, (-1, sums.shape[1])).add_(sums[:, None])  # type: ignore[no-untyped-call]
