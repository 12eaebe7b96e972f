"""Exact, fast operators for deep learning on point clouds.

Any DLPack array goes in, with any strides, and results come back as the same kind of array on the
same device.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from nearfield import _core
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
from nearfield._grouping import gather, interpolate, pair_vectors
from nearfield._indexing import index_get, index_set, nonzero
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._sampling import farthest_point_sample
from nearfield._search import ball_query, knn, radius_search
from nearfield._spatial_index import SpatialIndex
from nearfield._tensor import asarray, from_dlpack

if TYPE_CHECKING:
    from nearfield import io as io

__version__ = _core.version

__all__ = [
    "KnnResult",
    "Neighbors",
    "SpatialIndex",
    "Tensor",
    "asarray",
    "ball_query",
    "build_info",
    "cmake_dir",
    "continuous_conv",
    "continuous_conv_transpose",
    "conv_gradients",
    "device_info",
    "devices",
    "farthest_point_sample",
    "from_dlpack",
    "gather",
    "get_num_threads",
    "index_get",
    "index_set",
    "interpolate",
    "knn",
    "nonzero",
    "pair_vectors",
    "radius_search",
    "set_num_threads",
    "sparse_conv",
    "sparse_conv_transpose",
    "synchronize",
]


def __getattr__(name: str) -> ModuleType:
    if name == "io":
        return importlib.import_module("nearfield.io")
    raise AttributeError(f"module 'nearfield' has no attribute {name!r}")
