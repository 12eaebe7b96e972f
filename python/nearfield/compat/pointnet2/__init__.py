"""pointnet2_ops: the ops and modules of PointNet++, on any device."""

from nearfield.compat.pointnet2 import pointnet2_modules, pointnet2_utils

__all__ = ["pointnet2_modules", "pointnet2_utils"]
