"""Lists the public names with their parameters. Run it to rewrite `public_surface.txt`."""

import importlib
import inspect
from pathlib import Path

LISTING = Path(__file__).with_suffix(".txt")

# What `nearfield.compat` mirrors is fixed by the originals.
MODULES = ["nearfield", "nearfield.compat", "nearfield.io", "nearfield.tiled", "nearfield.torch"]


def _parameters(function):
    """Without annotations, which no program depends on."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return signature.replace(parameters=bare, return_annotation=signature.empty)


def _members(kind):
    """What the class and its bases of this package define."""
    names = set()
    for base in kind.__mro__:
        if base.__module__.startswith("nearfield"):
            names |= {*vars(base), *inspect.get_annotations(base)}
    return sorted(n for n in names if not n.startswith("_") or n == "__init__")


def _describe(name, value):
    if inspect.isclass(value):
        yield name
        for member in _members(value):
            yield from _describe(f"{name}.{member}", inspect.getattr_static(value, member, None))
    elif inspect.isfunction(value):
        yield f"{name}{_parameters(value)}"
    else:
        yield name


def public_surface():
    return [
        line
        for module in map(importlib.import_module, MODULES)
        for name in module.__all__
        for line in _describe(f"{module.__name__}.{name}", getattr(module, name))
    ]


if __name__ == "__main__":
    LISTING.write_text("\n".join(public_surface()) + "\n")
