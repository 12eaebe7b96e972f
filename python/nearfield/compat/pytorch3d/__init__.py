"""PyTorch3D's ops on padded point clouds, and its chamfer distance."""

from nearfield.compat.pytorch3d import loss, ops

__all__ = ["loss", "ops"]
__version__ = "0.7.9"
