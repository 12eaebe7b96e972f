"""`open3d.ml.torch`: `ops`, `layers`, `classes`, and `contrib`, which needs no PyTorch."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearfield.compat.open3d import classes, contrib, layers, ops

__all__ = ["classes", "contrib", "layers", "ops"]
__version__ = "0.20.0"


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
