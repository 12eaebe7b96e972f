"""Point-cloud files. The format libraries come with `pip install 'nearfield[cli]'`."""

from nearfield.io._cloud import PointCloud
from nearfield.io._read import read

__all__ = ["PointCloud", "read"]
