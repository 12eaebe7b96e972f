"""Searches in ragged batches. "L2" distances are squared, and radii are not."""

from typing import Any, NamedTuple

import torch

import nearfield as nf
from nearfield._runtime.tracing import tracer_of
from nearfield.compat._errors import raising, require_rank
from nearfield.compat.open3d._arguments import INDEX_DTYPES, is_whole, splits_for, translated

_METRICS = {"L2": "l2", "L1": "l1", "Linf": "linf"}


class SearchResult(NamedTuple):
    neighbors_index: torch.Tensor
    neighbors_row_splits: torch.Tensor
    neighbors_distance: torch.Tensor


class HashTable(NamedTuple):
    hash_table_index: torch.Tensor
    hash_table_cell_splits: torch.Tensor
    hash_table_splits: torch.Tensor


@raising(RuntimeError)
def knn_search(
    points: torch.Tensor,
    queries: torch.Tensor,
    k: int,
    points_row_splits: torch.Tensor | None,
    queries_row_splits: torch.Tensor | None,
    index_dtype: Any = torch.int32,
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> SearchResult:
    """The k nearest. `ignore_query_point` drops coinciding points after they are chosen."""
    options = _shared("knn_search", locals())
    traced = tracer_of(points)
    found = nf.knn(k=k if traced else min(k, max(len(points), 1)), **options)
    indices, distances = found.indices, found.distances
    if not (ignore_query_point or traced) and (indices[:, -1] >= 0).all():
        splits = torch.arange(0, indices.numel() + 1, indices.shape[1], device=indices.device)
        return _result(points, indices.flatten(), splits, distances)
    kept = indices >= 0
    if ignore_query_point:
        kept = nf.pair_vectors(options["points"], options["queries"], found).any(-1)
    splits = torch.nn.functional.pad(kept.sum(1).cumsum(0), (1, 0))
    return _result(points, indices[kept], splits, None if distances is None else distances[kept])


@raising(RuntimeError)
def radius_search(
    points: torch.Tensor,
    queries: torch.Tensor,
    radii: torch.Tensor,
    points_row_splits: torch.Tensor | None,
    queries_row_splits: torch.Tensor | None,
    index_dtype: Any = torch.int32,
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
    normalize_distances: bool = False,
) -> SearchResult:
    """The points nearer than each query's own radius."""
    options = _shared("radius_search", locals())
    require_rank("radius_search", 1, radii=radii)
    radii = radii.detach().abs() if metric == "L2" else radii.detach().clamp(min=0)
    found = nf.radius_search(
        radius=radii, strict=True, exclude_coincident=ignore_query_point, **options
    )
    if normalize_distances and found.distances is not None:
        limits = radii.square() if metric == "L2" else radii
        found.distances.div_(nf.gather(limits, found.query_indices(), check=False))
    return _result(points, found.indices, found.splits, found.distances)


@raising(RuntimeError)
def build_spatial_hash_table(
    points: torch.Tensor,
    radius: float | torch.Tensor,
    points_row_splits: torch.Tensor,
    hash_table_size_factor: float,
    max_hash_table_size: int = 2**25,
) -> HashTable:
    """A table of the usual shape, with each cloud in its first bucket. The search needs none."""
    op = "build_spatial_hash_table"
    require_rank(op, 2, points=points)
    require_rank(op, 1, points_row_splits=points_row_splits)
    _positive(op, radius)
    splits = points_row_splits.cpu()
    sizes = splits.diff()
    if len(splits) == 0 or splits[0] != 0 or splits[-1] != len(points) or (sizes < 0).any():
        raise ValueError(f"{op}: points_row_splits must rise from 0 to {len(points)}, got {splits}")
    buckets = (sizes.double() * hash_table_size_factor).long().clamp(1, max_hash_table_size)
    return HashTable(
        torch.arange(len(points), dtype=torch.int32, device=points.device),
        torch.cat([splits[:1], splits[1:].repeat_interleave(buckets)]).int().to(points.device),
        torch.cat([splits[:1], buckets.cumsum(0)]).int(),
    )


@raising(RuntimeError)
def fixed_radius_search(
    points: torch.Tensor,
    queries: torch.Tensor,
    radius: float | torch.Tensor,
    points_row_splits: torch.Tensor | None,
    queries_row_splits: torch.Tensor | None,
    hash_table_splits: Any,
    hash_table_index: Any,
    hash_table_cell_splits: Any,
    index_dtype: Any = torch.int32,
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> SearchResult:
    """The points within the radius, which is inclusive. The table is not read."""
    options = _shared("fixed_radius_search", locals())
    if isinstance(radius, torch.Tensor) and tracer_of(radius):
        radius = radius.detach().reshape(()).to(points.device)
    else:
        radius = _positive("fixed_radius_search", radius)
    found = nf.radius_search(radius=radius, exclude_coincident=ignore_query_point, **options)
    return _result(points, found.indices, found.splits, found.distances)


def _shared(op: str, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that all native searches take."""
    points, queries = given["points"], given["queries"]
    point_splits, query_splits = given["points_row_splits"], given["queries_row_splits"]
    require_rank(op, 2, points=points, queries=queries)
    whole = is_whole(point_splits, points) and is_whole(query_splits, queries)
    same = queries is points and (whole or query_splits is point_splits)
    return {
        "points": points.detach(),
        "queries": None if same else queries.detach(),
        "point_splits": None if whole else splits_for(point_splits, points),
        "query_splits": None if whole or same else splits_for(query_splits, queries),
        "index_dtype": translated(op, "index_dtype", given["index_dtype"], INDEX_DTYPES),
        "metric": translated(op, "metric", given["metric"], _METRICS),
        "squared": True,
        "return_distances": given["return_distances"],
    }


def _positive(op: str, radius: float | torch.Tensor) -> float:
    number = float(radius.detach() if isinstance(radius, torch.Tensor) else radius)
    if not number > 0:
        raise ValueError(f"{op}: radius must be positive, got {number}")
    return number


def _result(
    points: torch.Tensor, indices: torch.Tensor, splits: torch.Tensor, distances: Any
) -> SearchResult:
    flat = points.new_empty(0) if distances is None else distances.flatten()
    return SearchResult(indices, splits, flat)
