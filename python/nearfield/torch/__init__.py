"""Convolution layers for PyTorch.

A neighbourhood holds one search, and any number of layers use it:

    near = Neighborhood(points, extent=0.2)
    features = second(first(features, near).relu(), near)

Importing this module also registers `torch.ops.nearfield`, which an exported program needs to load.
"""

from nearfield.torch import _ops, _pytrees  # noqa: F401
from nearfield.torch._layers import (
    ContinuousConv,
    ContinuousConvTranspose,
    SparseConv,
    SparseConvTranspose,
)
from nearfield.torch._neighborhood import Neighborhood
from nearfield.torch._voxel_neighborhood import VoxelNeighborhood

__all__ = [
    "ContinuousConv",
    "ContinuousConvTranspose",
    "Neighborhood",
    "SparseConv",
    "SparseConvTranspose",
    "VoxelNeighborhood",
]

# A pickle stores this name, and so still opens when a class has moved to another file.
for _name in __all__:
    globals()[_name].__module__ = __name__
