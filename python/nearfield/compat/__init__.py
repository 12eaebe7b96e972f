"""Runs code that was written for other libraries of point-cloud operators.

Import a module such as `nearfield.compat.spconv` or `.torch_scatter` in place of the original, or
call `install` to have them answer to the originals' names.
"""

from nearfield.compat._install import install

__all__ = ["install"]
