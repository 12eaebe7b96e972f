"""`nearfield run` puts this folder on PYTHONPATH, so that every Python below it runs this file.

It imports neither nearfield nor NumPy: a program may still want to set their environment.
"""

import functools
import importlib.util
import os
import sys


def _install(library: str) -> None:
    importlib.import_module("nearfield.compat").install(library)


def _wait_for_imports(folder: str) -> None:
    source = os.path.join(os.path.dirname(folder), "_hooks.py")
    spec = importlib.util.spec_from_file_location("_nearfield_hooks", source)
    assert spec is not None
    assert spec.loader is not None
    hooks = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(hooks)
    for entry in os.environ["NEARFIELD_RUN_IMPORTS"].split():
        name, library = entry.split("=")
        hooks.before_import(name, functools.partial(_install, library))


_FOLDER = os.path.dirname(__file__)
sys.path.remove(_FOLDER)
if os.environ.get("NEARFIELD_RUN_PREFIX") == sys.prefix:  # Another Python may have no nearfield.
    _wait_for_imports(_FOLDER)

# The file that this one hides takes its place. If there is none, `site` ignores the error.
del sys.modules[__name__]
importlib.import_module(__name__)
