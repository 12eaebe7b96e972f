"""LAS and LAZ, through laspy and lazrs."""

from nearfield.io._las._read import read
from nearfield.io._las._write import check, write

__all__ = ["check", "read", "write"]
