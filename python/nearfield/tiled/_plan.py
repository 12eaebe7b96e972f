"""Which output goes with each input. It finds what is wrong with the paths before any work."""

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from nearfield.io._formats import format_of, has_format

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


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


def make_plan(inputs: Paths, output: PathLike, reference: Paths = ()) -> Plan:
    sources, references = _as_list(inputs), _as_list(reference)
    if not sources:
        raise ValueError("inputs must name at least one file")
    identities = {_identity(path): path for path in [*sources, *references]}
    for path in [*sources, *references]:
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name the files in it, as in {path}/*.laz")
        format_of(path)

    targets = _targets(sources, output)
    writers: dict[Path, Path] = {}
    for source, target in zip(sources, targets, strict=True):
        format_of(target)
        if target in writers:
            raise ValueError(f"{writers[target]} and {source} would both be written to {target}")
        writers[target] = source
        if target.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
        if target.exists() and _identity(target) in identities:
            raise ValueError(f"{target} is an input, which is never overwritten")
    return Plan(
        [Tile(i, *paths) for i, paths in enumerate(zip(sources, targets, strict=True))],
        [Tile(i, path) for i, path in enumerate(references, len(sources))],
        targets[0].parent,
    )


def _as_list(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _targets(sources: list[Path], output: PathLike) -> list[Path]:
    path = Path(output)
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    if not (path.is_dir() or os.fspath(output).endswith(os.sep)):
        if len(sources) == 1:
            return [path]
        if has_format(path) or path.exists():
            raise ValueError(f"{path}: for {len(sources)} inputs the output must be a folder")
    return [path / source.name for source in sources]
