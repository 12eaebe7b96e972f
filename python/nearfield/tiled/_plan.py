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
    number: int  # Those with an output come first, and the files of a reference last.
    source: Path
    target: Path | None = None  # A reference has none.


@dataclass(frozen=True)
class Plan:
    inputs: list[Tile]  # Those with an output: the files of core points, if there are any.
    compared: list[Tile]  # What the references are compared with. Without core points, the inputs.
    references: list[Tile]
    folder: Path  # Of the outputs. It may have to be made.

    @property
    def tiles(self) -> list[Tile]:
        return list(dict.fromkeys([*self.inputs, *self.compared, *self.references]))


def make_plan(
    inputs: Paths,
    output: PathLike,
    reference: Paths,
    options: Mapping[str, Any],
    core_points: Paths = (),
) -> Plan:
    """`options` are a job's `RunOptions`."""
    given, references, cores = _given_inputs(inputs), _as_list(reference), _as_list(core_points)
    sources = cores or given
    targets = _check_files(
        sources,
        [*given, *references, *cores],
        output,
        options.get("encoding"),
        options.get("columns"),
    )
    _check_are_distinct(given, references)
    _check_are_distinct(cores, [])
    for target in targets:
        if options.get("skip_existing") and receipt_of(target) is not None:
            continue  # Whether it is this job's only shows once the inputs have been read.
        check_is_free(target, options.get("overwrite", False), options.get("skip_existing", False))
    folder = targets[0].parent
    check_is_writable(folder if folder.is_dir() else folder.parent)
    written = [Tile(i, *paths) for i, paths in enumerate(zip(sources, targets, strict=True))]
    read = [Tile(i, path) for i, path in enumerate([*given, *references], len(cores))]
    return Plan(written, read[: len(given)] if cores else written, read[len(given) :], folder)


def check_one_output(
    inputs: Paths, output: PathLike, overwrite: bool, encoding: str | None, columns: Any
) -> tuple[list[Path], Path]:
    """For a job that writes all its inputs to one file."""
    sources = _given_inputs(inputs)
    if Path(output).is_dir() or os.fspath(output).endswith(os.sep):
        raise ValueError(f"{output}: the output must be a file, whose extension gives its format")
    (target,) = _check_files(sources[:1], sources, output, encoding, columns)
    _check_are_distinct(sources, [])
    check_is_free(target, overwrite)
    check_is_writable(target.parent)
    return sources, target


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


def _given_inputs(inputs: Paths) -> list[Path]:
    if not (paths := _as_list(inputs)):
        raise ValueError("inputs must name at least one file")
    return paths


def _check_files(
    sources: list[Path], files: list[Path], output: PathLike, encoding: str | None, columns: Any
) -> list[Path]:
    """Returns the outputs of the `sources`. `files` are all that will be read."""
    identities = set(map(_identity, files))
    for path in files:
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name the files in it, as in {path}/*.laz")
        format_of(path)
    if checked_reading(1, encoding, columns).columns is not None and not any(map(is_table, files)):
        raise ValueError(
            "columns can only be named in text, NumPy and .bin files, and no input is one"
        )
    targets = _targets(sources, output)
    _check_targets(sources, targets, identities)
    return targets


def _check_are_distinct(inputs: list[Path], references: list[Path]) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for number, path in enumerate([*inputs, *references]):
        if (identity := _identity(path)) in seen:
            alias = "" if seen[identity] == path else f" (as {seen[identity]})"
            if number < len(inputs):
                raise ValueError(f"{path} is an input twice{alias}, which would double its points")
            raise ValueError(
                f"{path} is in the reference and is an input too{alias}, "
                "so its distances would all be zero"
            )
        if number < len(inputs):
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
