"""Which module serves an extension."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

# Each module has three functions, which raise ValueError for what is wrong with a file or does not
# fit one:
#   read(file, reading) -> Contents
#   check(description, extension), which raises whatever `write` would, and writes nothing
#   write(file, description, extension)
# It is imported on first use, so a format's library is needed only by those who open that format.
_MODULES = {
    ".las": "_las",
    ".laz": "_las",
    ".ply": "_ply",
    ".pcd": "_pcd",
    ".npy": "_npy",
    **dict.fromkeys([".xyz", ".txt", ".asc", ".csv", ".tsv", ".pts"], "_text"),
}
# These have `read` alone.
_ONLY_READ = {".e57": "_e57", ".ptx": "_ptx", ".npz": "_npz", ".bin": "_sweep"}
_MODULES |= _ONLY_READ
COPC = ".copc.laz"


def has_format(path: Path) -> bool:
    return path.suffix.lower() in _MODULES


def is_las(path: Path) -> bool:
    return _MODULES.get(path.suffix.lower()) == "_las"


def is_table(path: Path) -> bool:
    """Whether files of this format may leave their columns unnamed."""
    return _MODULES.get(path.suffix.lower()) in ("_text", "_npy", "_npz", "_sweep")


def holds_crs(path: Path) -> bool:
    return _MODULES.get(path.suffix.lower()) in ("_las", "_ply", "_pcd")


def is_only_read(path: Path) -> bool:
    return path.suffix.lower() in _ONLY_READ


def is_same_format(a: Path, b: Path) -> bool:
    return a.suffix.lower() == b.suffix.lower() or (is_las(a) and is_las(b))


def format_of(path: Path) -> ModuleType:
    extension = path.suffix.lower()
    if extension not in _MODULES:
        raise ValueError(f"{path}: the extension must be one of {', '.join(_MODULES)}")
    with needing_extra(f"{path}: a {extension} file"):
        return import_module(f"nearfield.io.{_MODULES[extension]}")


def writer_of(path: Path) -> ModuleType:
    if path.name.lower().endswith(COPC):
        raise ValueError(
            f"{path}: COPC has an order and an index of its own, which nearfield does not write; "
            "write plain .laz, and convert that with PDAL"
        )
    if is_only_read(path):
        written = ", ".join(extension for extension in _MODULES if extension not in _ONLY_READ)
        raise ValueError(f"{path}: nearfield only reads {path.suffix} files; it writes {written}")
    return format_of(path)


@contextmanager
def needing_extra(what: str) -> Iterator[None]:
    """For imports of the libraries that only come with an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = "e57" if error.name == "pye57" else "cli"
        raise ModuleNotFoundError(
            f"{what} needs {error.name}: pip install 'nearfield[{extra}]'", name=error.name
        ) from error
