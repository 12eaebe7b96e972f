"""PLY, through plyfile."""

from nearfield.io._ply._read import read
from nearfield.io._ply._write import check, write

__all__ = ["check", "read", "write"]
