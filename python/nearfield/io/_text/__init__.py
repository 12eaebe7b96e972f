"""Tables of text, as people and spreadsheets save them."""

from nearfield.io._text._read import read
from nearfield.io._text._write import check, write

__all__ = ["check", "read", "write"]
