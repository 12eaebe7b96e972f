"""Convolution layers for PyTorch.

A neighbourhood holds one search, and any number of layers use it:

    near = Neighborhood(points, extent=0.2)
    features = second(first(features, near).relu(), near)

Sparse voxel networks pass SparseVoxels from layer to layer, which keep their kernel maps:

    voxels = SparseVoxels(features, coordinates)
    coarse = StridedConv(32, 64, 2)(SubmanifoldConv(3, 32)(voxels))

Importing this module also registers `torch.ops.nearfield`, which an exported program needs to load.
"""

from nearfield._frameworks import torch_version as _version  # noqa: F401
from nearfield.torch import _ops, _pytrees  # noqa: F401
from nearfield.torch._layers import (
    ContinuousConv,
    ContinuousConvTranspose,
    SparseConv,
    SparseConvTranspose,
)
from nearfield.torch._neighborhood import Neighborhood
from nearfield.torch._sparse_voxels import SparseVoxels
from nearfield.torch._voxel_layers import (
    AvgPool,
    InverseConv,
    MaxPool,
    PerVoxel,
    StridedConv,
    SubmanifoldConv,
    TransposedConv,
)
from nearfield.torch._voxel_neighborhood import VoxelNeighborhood

__all__ = [
    "AvgPool",
    "ContinuousConv",
    "ContinuousConvTranspose",
    "InverseConv",
    "MaxPool",
    "Neighborhood",
    "PerVoxel",
    "SparseConv",
    "SparseConvTranspose",
    "SparseVoxels",
    "StridedConv",
    "SubmanifoldConv",
    "TransposedConv",
    "VoxelNeighborhood",
]

# A pickle stores this name, and so still opens when a class has moved to another file.
for _name in __all__:
    globals()[_name].__module__ = __name__
