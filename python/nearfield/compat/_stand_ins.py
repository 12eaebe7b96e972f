"""Makes the modules that answer to the originals' names."""

import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

from nearfield.compat._originals import load

OURS = "nearfield.compat."


class StandIn(ModuleType):
    """A package whose own code has not run. The original's other submodules still load from it."""

    def __getattr__(self, name: str) -> Any:
        try:
            if not name.startswith("_"):
                return importlib.import_module(f"{self.__name__}.{name}")
        except _NotProvidedError as error:
            if error.missing != f"{self.__name__}.{name}":
                raise
        raise AttributeError(f"nearfield does not provide {self.__name__}.{name}")


class _NotProvidedError(ModuleNotFoundError):
    """It has no `name`, or `from package import missing` would replace it by Python's own error."""

    missing: str


class _LastFinder:
    """Is asked for a module once every other finder has failed."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        parent = sys.modules.get(name.rpartition(".")[0])
        renamed = getattr(parent, "__name__", "").startswith(OURS) and not name.startswith(OURS)
        if renamed or isinstance(parent, StandIn):
            error = _NotProvidedError(f"nearfield does not provide {name}")
            error.missing = name
            raise error


def find(name: str) -> importlib.machinery.ModuleSpec | None:
    """The file of a module whose package is imported."""
    parent = name.rpartition(".")[0]
    path = sys.modules[parent].__path__ if parent else None
    return importlib.machinery.PathFinder.find_spec(name, path)


def module(name: str) -> ModuleType:
    """What is imported under the name already, or else a stand-in."""
    if name not in sys.modules:
        if _LastFinder not in sys.meta_path:
            sys.meta_path.append(_LastFinder)
        found = find(name)
        made = StandIn(name)
        made.__path__ = list((found and found.submodule_search_locations) or [])
        made.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        sys.modules[name] = made
        parent, _, own = name.rpartition(".")
        if parent:  # A function keeps its place where it is named like its module.
            vars(sys.modules[parent]).setdefault(own, made)
    return sys.modules[name]


def original(name: str) -> ModuleType:
    """The original if it loads, or else a stand-in."""
    load(name)
    return module(name)


def provide(target: ModuleType, source: str, *names: str) -> ModuleType:
    """Copies the names from a module of `compat`: by default its `__all__`, and its version."""
    ours = importlib.import_module(OURS + source)
    vars(target).update({name: getattr(ours, name) for name in names or ours.__all__})
    if not names and hasattr(ours, "__version__"):
        vars(target).setdefault("__version__", ours.__version__)
    return target
