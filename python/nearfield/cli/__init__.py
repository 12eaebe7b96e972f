"""The `nearfield` command."""

from nearfield.cli._main import main

__all__ = ["main"]
