"""The tracers of the frameworks, such as `plugins.torch`. Each registers itself when first needed.

They are attributes of a module because `torch.compile` reads one of those by really reading it,
and so runs the import that it could not trace.
"""

import importlib
from typing import Any


def register(name: str, tracer: Any) -> None:
    globals()[name] = tracer


def __getattr__(name: str) -> Any:
    if name not in ("torch", "jax"):
        raise AttributeError(name)
    importlib.import_module(f"nearfield.{name}")
    return globals()[name]
