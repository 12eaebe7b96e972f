"""Exact, fast operators for deep learning on point clouds.

Any DLPack array goes in, with any strides, and results come back as the same kind of array on the
same device.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from nearfield import _core, _devices, _ops
from nearfield._cmake import cmake_dir as cmake_dir
from nearfield._core import Tensor as Tensor
from nearfield._devices import *  # noqa: F403
from nearfield._kernel_map import KernelMap as KernelMap
from nearfield._knn_result import KnnResult as KnnResult
from nearfield._neighbors import Neighbors as Neighbors
from nearfield._ops.boxes import *  # noqa: F403
from nearfield._ops.conv import *  # noqa: F403
from nearfield._ops.curves import *  # noqa: F403
from nearfield._ops.features import *  # noqa: F403
from nearfield._ops.grouping import *  # noqa: F403
from nearfield._ops.indexing import *  # noqa: F403
from nearfield._ops.kernel_maps import *  # noqa: F403
from nearfield._ops.m3c2 import *  # noqa: F403
from nearfield._ops.pairs import *  # noqa: F403
from nearfield._ops.ragged import *  # noqa: F403
from nearfield._ops.sampling import *  # noqa: F403
from nearfield._ops.search import *  # noqa: F403
from nearfield._ops.segments import *  # noqa: F403
from nearfield._ops.trilinear import *  # noqa: F403
from nearfield._ops.voxel_conv import *  # noqa: F403
from nearfield._ops.voxel_query import *  # noqa: F403
from nearfield._ops.voxels import *  # noqa: F403
from nearfield._spatial_index import SpatialIndex as SpatialIndex
from nearfield._tensor import asarray as asarray
from nearfield._tensor import from_dlpack as from_dlpack
from nearfield._verlet_list import VerletList as VerletList
from nearfield._voxels import PooledVoxels as PooledVoxels
from nearfield._voxels import Subsample as Subsample
from nearfield._voxels import Voxels as Voxels

if TYPE_CHECKING:
    from nearfield import io as io
    from nearfield import tiled as tiled

__version__ = _core.version

if not TYPE_CHECKING:  # Type checkers follow the imports themselves.
    __all__ = [
        "KernelMap",
        "KnnResult",
        "Neighbors",
        "PooledVoxels",
        "SpatialIndex",
        "Subsample",
        "Tensor",
        "VerletList",
        "Voxels",
        "asarray",
        "cmake_dir",
        "from_dlpack",
    ]
    __all__ += _devices.__all__
    __all__ += _ops.boxes.__all__
    __all__ += _ops.conv.__all__
    __all__ += _ops.curves.__all__
    __all__ += _ops.features.__all__
    __all__ += _ops.grouping.__all__
    __all__ += _ops.indexing.__all__
    __all__ += _ops.kernel_maps.__all__
    __all__ += _ops.m3c2.__all__
    __all__ += _ops.pairs.__all__
    __all__ += _ops.ragged.__all__
    __all__ += _ops.sampling.__all__
    __all__ += _ops.search.__all__
    __all__ += _ops.segments.__all__
    __all__ += _ops.trilinear.__all__
    __all__ += _ops.voxel_conv.__all__
    __all__ += _ops.voxel_query.__all__
    __all__ += _ops.voxels.__all__
    __all__.sort()


def __getattr__(name: str) -> ModuleType:
    if name in ("io", "tiled"):
        return importlib.import_module(f"nearfield.{name}")
    raise AttributeError(f"module 'nearfield' has no attribute {name!r}")
