"""torch_cluster 1.6.3's ops on points. Indices are int64, and count into the whole batch."""

from typing import Any, NoReturn, TypeAlias

import torch

from nearfield.compat import _clusters
from nearfield.compat._clusters import grid_cluster
from nearfield.compat._errors import raising
from nearfield.compat._scripting import scriptable

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]
__version__ = "1.6.3"

_Batch: TypeAlias = torch.Tensor | None


@scriptable("torch_cluster")
@raising(RuntimeError)
def knn(
    x: torch.Tensor,
    y: torch.Tensor,
    k: int,
    batch_x: _Batch = None,
    batch_y: _Batch = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> torch.Tensor:
    """[2, E]: each index of `y` above those of its k nearest in `x`, nearest first.

    `batch_x` and `batch_y` are the sorted cloud numbers, all below `batch_size`.
    """
    return _clusters.knn(x, y, *_splits("knn", x, y, batch_x, batch_y, batch_size), k, cosine)


@scriptable("torch_cluster")
def knn_graph(
    x: torch.Tensor,
    k: int,
    batch: _Batch = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> torch.Tensor:
    """[2, E]: neighbours above their centres. Among repeated points a row can have k + 1."""
    edges = knn(x, x, k if loop else k + 1, batch, batch, cosine, num_workers, batch_size)
    return _oriented("knn_graph", edges if loop else edges[:, edges[0] != edges[1]], flow)


@scriptable("torch_cluster")
@raising(RuntimeError)
def radius(
    x: torch.Tensor,
    y: torch.Tensor,
    r: float,
    batch_x: _Batch = None,
    batch_y: _Batch = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> torch.Tensor:
    """[2, E]: each index of `y` above the lowest indices of `x` that are nearer than r."""
    splits = _splits("radius", x, y, batch_x, batch_y, batch_size)
    return _clusters.radius(x, y, *splits, r, max_num_neighbors, num_workers, ignore_same_index)


@scriptable("torch_cluster")
def radius_graph(
    x: torch.Tensor,
    r: float,
    batch: _Batch = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> torch.Tensor:
    """[2, E]: neighbours above their centres."""
    edges = radius(x, x, r, batch, batch, max_num_neighbors, num_workers, batch_size, not loop)
    return _oriented("radius_graph", edges, flow)


@scriptable("torch_cluster")
@raising(RuntimeError)
def fps(
    src: torch.Tensor,
    batch: _Batch = None,
    ratio: float | torch.Tensor | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: torch.Tensor | list[int] | None = None,
) -> torch.Tensor:
    """The `ceil(n * ratio)` farthest points of each cloud, in the order that they are picked."""
    if ptr is None:
        splits, _ = _splits("fps", src, src, batch, batch, batch_size)
    else:
        splits = torch.as_tensor(ptr)
    return _clusters.fps(src, splits, 0.5 if ratio is None else ratio, random_start)


@raising(ValueError)
def nearest(
    x: torch.Tensor, y: torch.Tensor, batch_x: _Batch = None, batch_y: _Batch = None
) -> Any:
    """For each point of `x`, the index of the nearest in `y`."""
    if x.ndim == y.ndim == 2 and x.shape[1] != y.shape[1]:
        raise AssertionError(f"nearest: y must have {x.shape[1]} columns like x, got {y.shape[1]}")
    ptr_x, ptr_y = _splits("nearest", x, y, batch_x, batch_y, None)
    if ptr_x is not None and ptr_y is not None and ((ptr_x.diff() > 0) != (ptr_y.diff() > 0)).any():
        raise ValueError("nearest: batch_x and batch_y must name the same clouds")
    return _clusters.nearest(x, y, ptr_x, ptr_y)


def graclus_cluster(*arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError("graclus_cluster: nearfield has no ops on graphs")


def random_walk(*arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError("random_walk: nearfield has no ops on graphs")


def _splits(
    op: str, x: torch.Tensor, y: torch.Tensor, batch_x: _Batch, batch_y: _Batch, size: int | None
) -> tuple[_clusters.Splits, _clusters.Splits]:
    """Points without cloud numbers are in cloud 0."""
    same = y is x and batch_y is batch_x
    sides = [(x, batch_x)] if same else [(x, batch_x), (y, batch_y)]
    needed = max(_count_clouds(op, *side) for side in sides)
    if size is not None and size < 1 and needed > 0:
        raise AssertionError(f"{op}: batch_size must be positive, got {size}")
    if size is not None and size < needed:
        raise ValueError(f"{op}: batch_size must be at least {needed}, got {size}")
    if needed <= 1:
        return None, None
    numbers = torch.arange(needed + 1, device=x.device)
    splits = [
        numbers.clamp(max=1) * len(points)
        if batch is None
        else torch.searchsorted(batch.contiguous(), numbers)
        for points, batch in sides
    ]
    return splits[0], splits[-1]


def _count_clouds(op: str, points: torch.Tensor, batch: _Batch) -> int:
    if batch is None:
        return 0
    if batch.shape != points.shape[:1]:
        raise AssertionError(
            f"{op}: batch must have shape ({len(points)},) to match the points, "
            f"got {tuple(batch.shape)}"
        )
    if len(batch) == 0:
        return 0
    falls, first, last = torch.stack([(batch[1:] < batch[:-1]).any(), batch[0], batch[-1]]).tolist()
    if falls or first < 0:
        raise ValueError(f"{op}: batch must be sorted, and not negative")
    return int(last) + 1


def _oriented(op: str, edges: torch.Tensor, flow: str) -> torch.Tensor:
    flows = "source_to_target", "target_to_source"
    if flow not in flows:
        raise AssertionError(f"{op}: flow must be one of {flows}, got {flow!r}")
    return edges.flip(0) if flow == flows[0] else edges
