"""Point-cloud files. The format libraries come with `pip install 'nearfield[cli]'`."""

from nearfield.io._cloud import PointCloud
from nearfield.io._read import read, read_chunks
from nearfield.io._write import write

__all__ = ["PointCloud", "read", "read_chunks", "write"]
