"""The environment in which a new Python installs every stand-in, each on its first import."""

import os
import sys
from pathlib import Path

from nearfield.compat._install import LIBRARIES


def environment() -> dict[str, str]:
    """This process's variables, and those that `_startup/sitecustomize.py` needs."""
    folders = str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")
    imports = (f"{name}={key}" for key, library in LIBRARIES.items() for name in library.entrances)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "NEARFIELD_RUN_IMPORTS": " ".join(imports),
        "NEARFIELD_RUN_PREFIX": sys.prefix,
    }
