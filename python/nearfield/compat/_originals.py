"""Imports the libraries that nearfield stands in for, where they are installed."""

import contextlib
import importlib
from types import ModuleType


def load(name: str) -> ModuleType | None:
    """None if it is missing, or was made for another version of PyTorch or CUDA."""
    with contextlib.suppress(AttributeError, ImportError, OSError, RuntimeError):
        return importlib.import_module(name)
    return None
