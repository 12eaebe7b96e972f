"""Writes several files as one, a chunk at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

from nearfield.io._cloud import PointCloud
from nearfield.io._color import color_names
from nearfield.io._crs import common_system, system_of
from nearfield.io._description import Description, describe
from nearfield.io._formats import is_las, is_same_format, is_table, writer_of
from nearfield.io._names import Columns
from nearfield.io._read import CHUNK_SIZE, checked_reading, opened, read, read_chunks
from nearfield.io._sample import joined, sample_of
from nearfield.io._scan_angle import find_angle_steps, with_angle_steps
from nearfield.io._selection import Selection
from nearfield.io._write import write_into

_WITH_STRUCTURE = (".ply", ".pcd")  # Faces, or rows.


class _InputError(Exception):
    """A ValueError that names its own file, on its way through a writer."""


class Merger:
    """A first pass finds the count, and a sample that decides the types. A second one writes."""

    def __init__(
        self,
        sources: Sequence[Path],
        target: Path,
        encoding: str | None,
        columns: str | Sequence[str] | None,
        selection: Selection,
        progress: Callable[[str, int, int | None], None] | None,
    ) -> None:
        self._sources, self._target, self._selection = sources, target, selection
        self._encoding, self._columns = encoding, columns
        self._progress = progress or (lambda *_: None)
        #: The points that each source gave.
        self.counts = [0] * len(sources)
        self._heads = [
            next(read_chunks(path, 1, encoding=encoding, columns=self._columns_of(path)))
            for path in sources
        ]
        self.system = common_system(zip(sources, map(system_of, self._heads), strict=True))
        # Names that each format gives its own meaning can only stay if all files agree on them.
        forms = {tuple((n, v.dtype) for n, v in head.attributes.items()) for head in self._heads}
        self._is_native = len(forms) == 1 and all(is_same_format(p, target) for p in sources)
        if self._is_native and len(sources) > 1:
            self._is_native = len({_is_deep(head) for head in self._heads} - {None}) <= 1
        self._has_angle_steps = any(find_angle_steps(head.attributes) for head in self._heads)

    def write(self, file: BinaryIO) -> None:
        first, extension = self._sources[0], self._target.suffix.lower()
        is_copy = self._is_native and len(self._sources) == 1
        if is_copy and extension in _WITH_STRUCTURE and not self._selection:
            cloud = read(first)
            self.counts = [len(cloud.points)]
            write_into(file, self._target, cloud, {})
            return
        try:
            # The header of a LAS file already says all that a first pass could find.
            whole = self._describe(self._heads[0]) if is_copy and is_las(first) else self._survey()
            count = sum(self.counts)
            parts = partial(self._parts_after, whole, count or None)
            writer_of(self._target).write(file, replace(whole, total=count, parts=parts), extension)
        except ValueError as error:
            raise ValueError(f"{self._target}: {error}") from error
        except _InputError as error:
            raise ValueError(str(error)) from error
        if count not in (0, sum(self.counts)):
            raise ValueError("an input changed while it was read")
        if self._selection and not any(self.counts):
            raise ValueError("no point of the inputs is in the classes and bounds chosen")

    def _survey(self) -> Description:
        parts = self._parts("reading", None)
        sample = first = sample_of(next(parts)[1])
        for path, part in parts:
            try:
                sample = sample_of(joined(sample, part))
            except ValueError as error:
                raise _InputError(f"{path}: {error}") from error
        whole = replace(
            first,
            points=sample.points,
            fields=sample.fields,
            crs=self._crs(),
            details=replace(first.details, spelling=None),
        )
        headers = [head.las_header for head in self._heads if head.las_header is not None]
        if is_las(self._target) and len(self._sources) > 1:
            from nearfield.io._las._header import header_for_several

            return replace(whole, las_header=header_for_several(whole, headers))
        return whole

    def _crs(self) -> Any:
        """That of the input which says most."""
        heads = sorted(self._heads, key=lambda head: system_of(head) != self.system)
        return self._describe(heads[0]).crs

    def _parts_after(self, sample: Description, total: int | None) -> Iterator[Description]:
        for _, part in self._parts("writing", total):
            header = sample.las_header if is_las(self._target) else part.las_header
            yield replace(joined(sample, part), las_header=header, crs=sample.crs)

    def _parts(self, stage: str, total: int | None) -> Iterator[tuple[Path, Description]]:
        self.counts, done = [0] * len(self._sources), 0
        for number, path in enumerate(self._sources):
            try:
                for chunk in map(self._selection.apply, self._chunks(path)):
                    self.counts[number] += len(chunk.points)
                    self._progress(stage, done := done + len(chunk.points), total)
                    yield path, self._describe(chunk)
            except ValueError as error:
                raise _InputError(error) from error

    def _chunks(self, path: Path) -> Iterator[PointCloud]:
        reading = checked_reading(CHUNK_SIZE, self._encoding, self._columns_of(path))
        with opened(path, reading) as contents:
            whole, start = contents.spelling and cache(contents.spelling), 0
            for chunk in contents.chunks:
                rows = slice(start, start := start + len(chunk.points))
                spelling = whole and partial(_cells_in, whole, rows)
                yield replace(chunk, details=replace(chunk.details, spelling=spelling))

    def _describe(self, chunk: PointCloud) -> Description:
        if self._has_angle_steps and not self._is_native:
            chunk = replace(chunk, attributes=with_angle_steps(chunk.attributes))
        return describe(chunk, {}, self._target, may_be_native=self._is_native)

    def _columns_of(self, path: Path) -> str | Sequence[str] | None:
        return self._columns if is_table(path) else None


def _is_deep(head: PointCloud) -> bool | None:
    """Whether its file's colours have 16 bits. None if they show no depth."""
    brightest = head.details.brightest
    if not color_names(head.attributes):
        return None
    peak = brightest() if callable(brightest) else brightest
    return peak > 255 if peak else None


def _cells_in(
    whole: Callable[[frozenset[str]], Columns], rows: slice, names: Collection[str]
) -> Columns:
    return {name: cells[rows] for name, cells in whole(frozenset(names)).items()}
