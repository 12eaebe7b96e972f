"""Runs code that was written for spconv, Open3D-ML, torch_cluster, PyTorch3D and pointnet2_ops.

Import `nearfield.compat.spconv`, `.open3d`, `.torch_cluster`, `.pytorch3d` or `.pointnet2` in place
of the original, or call `install` to have them answer to the originals' names.
"""

from nearfield.compat._install import install

__all__ = ["install"]
