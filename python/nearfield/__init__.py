"""Exact, fast operators for deep learning on point clouds.

Any DLPack array goes in, with any strides, and results come back as the same kind of array on the
same device.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from nearfield import _core
from nearfield._boxes import box_iou, nms, points_in_boxes, roi_pool
from nearfield._cmake import cmake_dir
from nearfield._conv import (
    continuous_conv,
    continuous_conv_transpose,
    conv_gradients,
    sparse_conv,
    sparse_conv_transpose,
)
from nearfield._core import Tensor
from nearfield._devices import (
    build_info,
    device_info,
    devices,
    get_num_threads,
    set_num_threads,
    synchronize,
)
from nearfield._features import geometric_features
from nearfield._grouping import gather, interpolate, pair_vectors
from nearfield._indexing import index_get, index_set, nonzero
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._ragged import ragged_sum, ragged_to_dense
from nearfield._sampling import farthest_point_sample
from nearfield._search import ball_query, knn, radius_search
from nearfield._spatial_index import SpatialIndex
from nearfield._tensor import asarray, from_dlpack
from nearfield._trilinear import devoxelize, trilinear_corners
from nearfield._voxels import PooledVoxels, Subsample, Voxels, grid_subsample, voxel_pool, voxelize

if TYPE_CHECKING:
    from nearfield import io as io
    from nearfield import tiled as tiled

__version__ = _core.version

__all__ = [
    "KnnResult",
    "Neighbors",
    "PooledVoxels",
    "SpatialIndex",
    "Subsample",
    "Tensor",
    "Voxels",
    "asarray",
    "ball_query",
    "box_iou",
    "build_info",
    "cmake_dir",
    "continuous_conv",
    "continuous_conv_transpose",
    "conv_gradients",
    "device_info",
    "devices",
    "devoxelize",
    "farthest_point_sample",
    "from_dlpack",
    "gather",
    "geometric_features",
    "get_num_threads",
    "grid_subsample",
    "index_get",
    "index_set",
    "interpolate",
    "knn",
    "nms",
    "nonzero",
    "pair_vectors",
    "points_in_boxes",
    "radius_search",
    "ragged_sum",
    "ragged_to_dense",
    "roi_pool",
    "set_num_threads",
    "sparse_conv",
    "sparse_conv_transpose",
    "synchronize",
    "trilinear_corners",
    "voxel_pool",
    "voxelize",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("io", "tiled"):
        return importlib.import_module(f"nearfield.{name}")
    raise AttributeError(f"module 'nearfield' has no attribute {name!r}")
