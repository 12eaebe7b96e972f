"""How each kind of array crosses into the library and back. None is imported before its user."""

import importlib

from nearfield._frameworks.base import Framework

# By the top-level package of an array's class, or of one of its bases.
_MODULES = {
    "nearfield": "own",
    "numpy": "numpy",
    "torch": "torch",
    "cupy": "cupy",
    "jax": "jax",
    "jaxlib": "jax",
}
_by_type: dict[type, Framework] = {}


def register(kind: type, framework: Framework) -> None:
    _by_type[kind] = framework


def framework_of(array: object) -> Framework | None:
    """None for something that is no array."""
    kind = type(array)
    if (framework := _by_type.get(kind)) is None:
        if not hasattr(kind, "__dlpack__"):
            return None
        packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
        name = next((_MODULES[package] for package in packages if package in _MODULES), "base")
        framework = _by_type[kind] = importlib.import_module(f"{__name__}.{name}").FRAMEWORK
    return framework
