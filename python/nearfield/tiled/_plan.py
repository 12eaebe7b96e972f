"""Which output goes with each input. It finds what is wrong with the paths before any work."""

import errno
import os
import stat
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from nearfield.io._formats import COPC, format_of, has_format, is_only_read, is_table, writer_of
from nearfield.io._read import checked_reading
from nearfield.tiled._receipt import receipt_of

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]

TO_REPLACE = "--overwrite (overwrite=True) replaces it"


@dataclass(frozen=True)
class Tile:
    number: int  # Inputs come first, and then the files of a reference.
    source: Path
    target: Path | None = None  # A reference has none.


@dataclass(frozen=True)
class Plan:
    inputs: list[Tile]
    references: list[Tile]
    folder: Path  # Of the outputs. It may have to be made.


def make_plan(
    inputs: Paths, output: PathLike, reference: Paths, options: Mapping[str, Any]
) -> Plan:
    """`options` are a job's `RunOptions`."""
    sources, references = _as_list(inputs), _as_list(reference)
    if not sources:
        raise ValueError("inputs must name at least one file")
    files = [*sources, *references]
    identities = [_identity(path) for path in files]
    for path in files:
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name the files in it, as in {path}/*.laz")
        format_of(path)
    reading = checked_reading(1, options.get("encoding"), options.get("columns"))
    if reading.columns is not None and not any(map(is_table, files)):
        raise ValueError(
            "columns can only be named in text, NumPy and .bin files, and no input is one"
        )

    targets = _targets(sources, output)
    _check_targets(sources, targets, set(identities))
    _check_are_distinct(files, identities, len(sources))
    for target in targets:
        if options.get("skip_existing") and receipt_of(target) is not None:
            continue  # Whether it is this job's only shows once the inputs have been read.
        check_is_free(target, options.get("overwrite", False), options.get("skip_existing", False))
    folder = targets[0].parent
    check_is_writable(folder if folder.is_dir() else folder.parent)
    return Plan(
        [Tile(i, *paths) for i, paths in enumerate(zip(sources, targets, strict=True))],
        [Tile(i, path) for i, path in enumerate(references, len(sources))],
        folder,
    )


def check_is_free(path: Path, overwrite: bool, resumes: bool = False) -> None:
    """A link counts as a file, wherever it leads. Replacing it leaves that place alone."""
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        return
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        raise ValueError(f"{path} exists and is not a plain file, so it is never replaced")
    if not overwrite:
        raise stale(path) if resumes else taken(path)


def check_is_writable(folder: Path) -> None:
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, "no file can be made in this folder", str(folder))


def taken(path: Path) -> FileExistsError:
    return FileExistsError(errno.EEXIST, f"the output exists already; {TO_REPLACE}", str(path))


def stale(path: Path) -> FileExistsError:
    cause = "the output exists, but is not known to come from these inputs and options"
    return FileExistsError(errno.EEXIST, f"{cause}; {TO_REPLACE}", str(path))


def _as_list(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_are_distinct(files: list[Path], identities: list[tuple[int, int]], inputs: int) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for number, (path, identity) in enumerate(zip(files, identities, strict=True)):
        if identity in seen:
            alias = "" if seen[identity] == path else f" (as {seen[identity]})"
            if number < inputs:
                raise ValueError(f"{path} is an input twice{alias}, which would double its points")
            raise ValueError(
                f"{path} is in the reference and is an input too{alias}, "
                "so its distances would all be zero"
            )
        if number < inputs:
            seen[identity] = path


def _check_targets(sources: list[Path], targets: list[Path], inputs: set[tuple[int, int]]) -> None:
    writers: dict[str, Path] = {}
    for source, target in zip(sources, targets, strict=True):
        writer_of(target)
        # Many file systems take names that only differ in letter case for the same.
        name = unicodedata.normalize("NFC", target.name).casefold()
        if name in writers:
            raise ValueError(f"{writers[name]} and {source} would both be written to {target}")
        writers[name] = source
        if target.exists() and _identity(target) in inputs:
            raise ValueError(f"{target} is an input, which is never overwritten")


def _targets(sources: list[Path], output: PathLike) -> list[Path]:
    path = Path(output)
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    if not path.is_dir():
        is_file = not os.fspath(output).endswith(os.sep)
        if is_file and len(sources) == 1:
            return [path]
        if os.path.lexists(path) or (is_file and has_format(path)):
            many = f"for {len(sources)} inputs " if len(sources) > 1 else ""
            raise ValueError(f"{path}: {many}the output must be a folder")
    return [path / _output_name(source) for source in sources]


def _output_name(source: Path) -> str:
    """COPC is read as the LAZ that it is, and written without its index."""
    if is_only_read(source):
        return f"{source.stem}.ply"
    name = source.name
    return name[: -len(COPC)] + name[-4:] if name.lower().endswith(COPC) else name
