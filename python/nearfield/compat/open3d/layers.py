"""`open3d.ml.torch.layers`."""

from nearfield.compat.open3d._conv_layers import ContinuousConv, SparseConv, SparseConvTranspose
from nearfield.compat.open3d._plain_layers import (
    FixedRadiusSearch,
    KNNSearch,
    RadiusSearch,
    VoxelPooling,
)

__all__ = [
    "ContinuousConv",
    "FixedRadiusSearch",
    "KNNSearch",
    "RadiusSearch",
    "SparseConv",
    "SparseConvTranspose",
    "VoxelPooling",
]
