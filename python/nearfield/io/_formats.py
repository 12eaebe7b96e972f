"""Which module serves an extension."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

# Each module has `read(file, chunk_size) -> Contents` and `write(file, cloud, extension)`, which
# raise ValueError for what is wrong with a file or does not fit one. It is imported on first use,
# so a format's library is needed only by those who open that format.
_MODULES = {
    ".las": "_las",
    ".laz": "_las",
    ".ply": "_ply",
    ".pcd": "_pcd",
    ".npy": "_npy",
    **dict.fromkeys([".xyz", ".txt", ".csv", ".pts"], "_text"),
}


def has_format(path: Path) -> bool:
    return path.suffix.lower() in _MODULES


def is_same_format(a: Path, b: Path) -> bool:
    return _MODULES.get(a.suffix.lower()) == _MODULES.get(b.suffix.lower())


def format_of(path: Path) -> ModuleType:
    extension = path.suffix.lower()
    if extension not in _MODULES:
        raise ValueError(f"{path}: the extension must be one of {', '.join(_MODULES)}")
    try:
        return import_module(f"nearfield.io.{_MODULES[extension]}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{path}: a {extension} file needs {error.name}: pip install 'nearfield[cli]'",
            name=error.name,
        ) from error
