"""torch_cluster's ops on clouds that splits describe, which is also how PyG calls them."""

from typing import Any, TypeAlias

import torch

import nearfield as nf
from nearfield.compat._errors import raising, require_rank
from nearfield.compat._scripting import scriptable

Splits: TypeAlias = torch.Tensor | None

# A larger cap is first lowered to the longest row, so that memory does not follow it.
_SMALL_CAP = 256


@raising(RuntimeError)
def knn(
    x: torch.Tensor,
    y: torch.Tensor,
    ptr_x: Splits = None,
    ptr_y: Splits = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> torch.Tensor:
    points, queries, splits = _sets("knn", x, y, ptr_x, ptr_y)
    if cosine:  # 1 - cos is half the squared distance on the unit sphere
        points, queries = _unit(points), None if queries is None else _unit(queries)
    width = min(k, max(len(points), 1))
    return _edges(nf.knn(points, queries, k=width, return_distances=False, **splits).indices)


@raising(RuntimeError)
def radius(
    x: torch.Tensor,
    y: torch.Tensor,
    ptr_x: Splits = None,
    ptr_y: Splits = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> torch.Tensor:
    points, queries, options = _sets("radius", x, y, ptr_x, ptr_y)
    options |= {"radius": abs(r), "exclude_self": ignore_same_index and queries is None}
    cap = max_num_neighbors
    if cap > _SMALL_CAP and len(y):
        cap = min(cap, int(nf.radius_search(points, queries, capacity=0, **options).counts.max()))
    if cap == 0:
        return points.new_empty((2, 0), dtype=torch.int64)
    if queries is None or not ignore_same_index:
        return _edges(nf.ball_query(points, queries, nsample=cap, pad=-1, **options))
    found = nf.ball_query(points, queries, nsample=cap + 1, pad=-1, **options)
    passed = (found == torch.arange(len(found), device=found.device)[:, None]).cumsum(1) > 0
    return _edges(found[:, 1:].where(passed[:, :-1], found[:, :-1]))


@raising(RuntimeError)
def fps(
    src: torch.Tensor,
    ptr: Splits,
    ratio: float | torch.Tensor = 0.5,
    random_start: bool = True,
    count_dtype: torch.dtype | None = None,
) -> torch.Tensor:
    points = src.detach().flatten(1) if src.ndim > 1 else src.detach()[:, None]
    sizes = torch.tensor([len(points)], device="cpu") if ptr is None else ptr.cpu().diff()
    # The original's product is rounded to float32, so 50 * 0.3 gives 16. Layer sizes depend on it.
    dtype = count_dtype or torch.promote_types(points.dtype, torch.float32)
    shares = torch.as_tensor(ratio, dtype=dtype, device="cpu").flatten()
    if len(shares) not in (1, len(sizes)) or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"fps: ratio must be from 0 to 1, once or for each cloud, got {ratio}")
    counts = (sizes.to(dtype) * shares).ceil().long().minimum(sizes).clamp_(min=0)
    picks = nf.farthest_point_sample(
        points,
        counts.tolist(),
        start=random_starts(sizes) if random_start else 0,
        point_splits=None if ptr is None else ptr.to(points.device),
        distinct=False,
    )
    return picks[picks >= 0]  # type: ignore[no-any-return]


@raising(ValueError)
def nearest(x: torch.Tensor, y: torch.Tensor, ptr_x: Splits = None, ptr_y: Splits = None) -> Any:
    points, queries, splits = _sets("nearest", y, x, ptr_y, ptr_x)
    found = nf.knn(points, queries, k=1, return_distances=False, **splits).indices[:, 0]
    if (found < 0).any():
        raise ValueError("nearest: each point of x must be finite, and have one of y in its cloud")
    return found


@scriptable("torch_cluster")
@raising(RuntimeError)
def grid_cluster(
    pos: torch.Tensor,
    size: torch.Tensor,
    start: torch.Tensor | None = None,
    end: torch.Tensor | None = None,
) -> torch.Tensor:
    """Number each point's cell, with the first axis least significant."""
    points = _matrix("grid_cluster", "pos", pos)
    for name, given in (("size", size), ("start", start), ("end", end)):
        if given is not None and given.numel() != points.shape[1]:
            raise ValueError(
                f"grid_cluster: {name} must have {points.shape[1]} elements to match pos, "
                f"got {given.numel()}"
            )
    if len(points) == 0:
        return points.new_empty(0, dtype=torch.int64)
    low = points.amin(0) if start is None else start.flatten()
    high = points.amax(0) if end is None else end.flatten()
    counts = ((high - low) / size.flatten()).long() + 1
    strides = torch.cat([counts.new_ones(1), counts[:-1].cumprod(0)])
    return (((points - low) / size.flatten()).long() * strides).sum(1)


def random_starts(sizes: torch.Tensor) -> list[int]:
    """A point of each cloud, from PyTorch's generator for the CPU."""
    shares = torch.rand(len(sizes), dtype=torch.float64, device="cpu")
    return (shares * sizes.clamp(min=0)).long().tolist()


def _matrix(op: str, name: str, points: torch.Tensor) -> torch.Tensor:
    matrix = points[:, None] if getattr(points, "ndim", None) == 1 else points
    require_rank(op, 2, **{name: matrix})
    return matrix.detach()


def _sets(
    op: str, x: torch.Tensor, y: torch.Tensor, ptr_x: Splits, ptr_y: Splits
) -> tuple[torch.Tensor, torch.Tensor | None, dict[str, Any]]:
    """The points, the queries and the splits of a native search."""
    if y is x and ptr_y is ptr_x:
        return _matrix(op, "x", x), None, {"point_splits": ptr_x}
    splits = {
        "point_splits": [0, len(x)] if ptr_x is None and ptr_y is not None else ptr_x,
        "query_splits": [0, len(y)] if ptr_y is None and ptr_x is not None else ptr_y,
    }
    return _matrix(op, "x", x), _matrix(op, "y", y), splits


def _unit(vectors: torch.Tensor) -> torch.Tensor:
    wide = vectors.to(torch.promote_types(vectors.dtype, torch.float32))
    return wide / wide.square().sum(1, keepdim=True).sqrt()


def _edges(rows: torch.Tensor) -> torch.Tensor:
    """[2, E], from rows that are padded with -1."""
    if (rows[:, -1] >= 0).all():
        queries = torch.arange(len(rows), device=rows.device)
        return torch.stack([queries[:, None].expand_as(rows), rows]).flatten(1)
    edges: torch.Tensor = nf.nonzero(rows >= 0)
    edges[1] = nf.index_get(rows, (edges[0], edges[1]), check=False)
    return edges
