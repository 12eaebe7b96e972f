"""The layers without parameters. Their constructors swallow unknown keywords."""

from typing import Any

import torch
from torch import Tensor

from nearfield.compat.open3d import _search_ops, _voxel_ops
from nearfield.compat.open3d._arguments import INDEX_DTYPES
from nearfield.compat.open3d._search_ops import SearchResult
from nearfield.compat.open3d.classes import RaggedTensor


class _Search(torch.nn.Module):
    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        index_dtype: Any = torch.int32,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if index_dtype not in INDEX_DTYPES:
            raise AssertionError(
                f"{type(self).__name__}: index_dtype must be int32 or int64, got {index_dtype}"
            )
        self.metric, self.index_dtype = metric, index_dtype
        self.ignore_query_point, self.return_distances = ignore_query_point, return_distances

    def _options(self) -> dict[str, Any]:
        names = "metric", "ignore_query_point", "return_distances", "index_dtype"
        return {name: getattr(self, name) for name in names}


class KNNSearch(_Search):
    """`ops.knn_search`. Without row splits there is one cloud."""

    def forward(
        self,
        points: Tensor,
        queries: Tensor,
        k: int,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
    ) -> SearchResult:
        splits = points_row_splits, queries_row_splits
        return _search_ops.knn_search(points, queries, k, *splits, **self._options())


class RadiusSearch(_Search):
    """`ops.radius_search`."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        normalize_distances: bool = False,
        index_dtype: Any = torch.int32,
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.normalize_distances = normalize_distances

    def forward(
        self,
        points: Tensor,
        queries: Tensor,
        radii: Tensor,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
    ) -> SearchResult:
        splits = points_row_splits, queries_row_splits
        options = self._options()
        options["normalize_distances"] = self.normalize_distances
        return _search_ops.radius_search(points, queries, radii, *splits, **options)


class FixedRadiusSearch(_Search):
    """`ops.fixed_radius_search`. A `RaggedTensor` brings its own row splits."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        max_hash_table_size: int = 32 * 2**20,
        index_dtype: Any = torch.int32,
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.max_hash_table_size = max_hash_table_size

    def forward(
        self,
        points: Tensor | RaggedTensor,
        queries: Tensor | RaggedTensor,
        radius: float | Tensor,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
        hash_table_size_factor: float = 1 / 64,
        hash_table: Any = None,
    ) -> SearchResult:
        if isinstance(points, RaggedTensor):
            points_row_splits, points = points.row_splits, points.values
        if isinstance(queries, RaggedTensor):
            queries_row_splits, queries = queries.row_splits, queries.values
        splits, no_table = (points_row_splits, queries_row_splits), (None, None, None)
        return _search_ops.fixed_radius_search(
            points, queries, radius, *splits, *no_table, **self._options()
        )


class VoxelPooling(torch.nn.Module):
    """`ops.voxel_pooling`, with other defaults."""

    def __init__(self, position_fn: str = "center", feature_fn: str = "max", **kwargs: Any) -> None:
        super().__init__()
        self.position_fn, self.feature_fn = position_fn, feature_fn

    def forward(self, positions: Tensor, features: Tensor, voxel_size: float | Tensor) -> Any:
        modes = self.position_fn, self.feature_fn
        return _voxel_ops.voxel_pooling(positions, features, voxel_size, *modes)
