"""Tables of text, as people and spreadsheets save them."""

from nearfield.io._text._read import read
from nearfield.io._text._write import write

__all__ = ["read", "write"]
