"""The PointNet++ ops that several libraries have: dense batches, and channels first."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

import nearfield as nf
from nearfield._ops.grouping import SPREAD
from nearfield._runtime.call import Call
from nearfield._runtime.tracing import tracer_of
from nearfield.compat._errors import require_rank


def sample(op: str, points: torch.Tensor, count: int) -> torch.Tensor:
    """Index 0 repeats once every position is taken."""
    require_rank(op, 3, points=points)
    distinct = min(count, max(points.shape[1], 1))
    picks = nf.farthest_point_sample(points, distinct, index_dtype="int32", distinct=False)
    padded = picks if distinct == count else torch.nn.functional.pad(picks, (0, count - distinct))
    return padded.clamp_(min=0)


def sample_by_threads(op: str, points: torch.Tensor, count: int, most_threads: int) -> torch.Tensor:
    """Ties go as in a kernel that shares a cloud among a power of two of threads."""
    require_rank(op, 3, xyz=points)
    size = points.shape[1]
    threads = most_threads if size >= most_threads else size  # A traced size stays free.
    # A tracer's tensor must not stay in the cache.
    order = (tie_order if tracer_of(points) else _cached_tie_order)(size, threads, points.device)
    picks = sample(op, points.detach().index_select(1, order), count)
    return order.index_select(0, picks.view(-1)).view(picks.shape)


def tie_order(size: int, threads: int, device: torch.device) -> torch.Tensor:
    """By the reversed bits of the thread that has a point, and then by index."""
    indices = torch.arange(size, device="cpu")
    keys = torch.zeros_like(indices)
    for bit in range(threads.bit_length() - 1):
        keys = 2 * keys + (indices >> bit & 1)
    return keys.argsort(stable=True).to(device, torch.int32)


_cached_tie_order = functools.lru_cache(maxsize=16)(tie_order)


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
    shape = len(gradient), size, gradient.shape[1]
    return channels_first(spread_rows(op, gradient.transpose(1, 2), indices, weights, shape))


def spread_rows(
    op: str,
    values: torch.Tensor,
    indices: torch.Tensor,
    weights: torch.Tensor | None,
    shape: Sequence[int],
) -> Any:
    """The adjoint of `nf.interpolate`, or without weights of `nf.gather`. It checks the indices."""
    call = Call(op, "gradient", values)
    arguments = {"values": values, "indices": indices, "weights": weights, "check": True}
    return SPREAD.run(call, arguments | {"shape": [call.integer("size", x) for x in shape]})[0]
