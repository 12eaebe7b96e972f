"""Runs a function just before a module is first imported.

`nearfield run` loads this file as Python starts, so it may use nothing but the standard library.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

_WAITING: dict[str, Callable[[], object]] = {}


def before_import(name: str, prepare: Callable[[], object]) -> None:
    """`prepare` may import the module, or put another in `sys.modules`, or leave it to be found.

    It runs at once if the module is imported already.
    """
    if name in sys.modules:
        prepare()
        return
    _WAITING[name] = prepare
    if _HOOK not in sys.meta_path:
        sys.meta_path.insert(0, _HOOK)


class _Hook:
    """Acts as a loader, so that `importlib.util.find_spec` alone imports nothing."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _WAITING else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        """An import gives whatever its loader has left in `sys.modules`."""
        name = placeholder.__name__
        prepare = _WAITING.pop(name)
        del sys.modules[name]
        try:
            prepare()
            importlib.import_module(name)
        except BaseException:
            _WAITING[name] = prepare
            raise


_HOOK = _Hook()
