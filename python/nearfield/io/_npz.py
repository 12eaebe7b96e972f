"""NumPy's archives: one array has the coordinates, and those of its length are attributes."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nearfield.io import _table
from nearfield.io._cloud import Contents, PointCloud, Reading, spans
from nearfield.io._columns import filled_up, named_columns, repeated
from nearfield.io._limits import check_field_count
from nearfield.io._npy import check_is_not_numbered

_POINTS = (
    "points",
    "point",
    "xyz",
    "coord",
    "coords",
    "coordinates",
    "pos",
    "positions",
    "vertices",
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_BAD_HEADER = (SyntaxError, TypeError, tokenize.TokenError)


class _Array:
    """Gives its rows in order."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._stream = archive.open(entry)
        is_first = npy.read_magic(self._stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        self.shape, self._by_columns, self.dtype = read_header(self._stream)
        size = math.prod(self.shape) * self.dtype.itemsize
        if not self.dtype.hasobject and size != entry.file_size - self._stream.tell():
            raise ValueError(f"{entry.filename} is cut short or damaged")
        self._whole: NDArray[Any] | None = None

    def is_matrix(self) -> bool:
        return len(self.shape) == 2 and self.shape[1] >= 3 and self.dtype.kind in "iuf"

    def width(self) -> int:
        return len(self.dtype.names or ()) or math.prod(self.shape[1:])

    def take(self, rows: slice) -> NDArray[Any]:
        if not self._by_columns:
            return self._next((rows.stop - rows.start, *self.shape[1:]))
        if self._whole is None:
            self._whole = self._next(self.shape[::-1]).T
        return self._whole[rows]

    def _next(self, shape: tuple[int, ...]) -> NDArray[Any]:
        data = self._stream.read(math.prod(shape) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype).reshape(shape)


def read(file: BinaryIO, reading: Reading) -> Contents:
    return Contents(_chunks(file, reading))


def _chunks(file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            check_field_count(len(entries))
            arrays = {entry.filename[:-4]: _Array(archive, entry) for entry in entries}
            yield from _clouds(arrays, reading)
    except (*_DAMAGE, *_BAD_HEADER) as error:
        raise ValueError(f"not an NPZ file, or cut short or damaged: {error}") from error


def _clouds(arrays: dict[str, _Array], reading: Reading) -> Iterator[PointCloud]:
    main = _with_coordinates(arrays)
    count = arrays[main].shape[0]
    arrays = {name: array for name, array in arrays.items() if array.shape[:1] == (count,)}
    for name, array in arrays.items():
        if len(array.shape) > 2 or array.dtype.hasobject:
            raise ValueError(f"array {name!r} must have one or two axes, and no Python objects")
    check_field_count(sum(array.width() for array in arrays.values()))
    if reading.columns is not None and not arrays[main].is_matrix():
        raise ValueError("its arrays name their own columns")
    for rows in spans(count, reading.size):
        columns: list[tuple[str, NDArray[Any]]] = []
        for name, array in arrays.items():
            part = array.take(rows)
            if name == main and array.is_matrix():
                if reading.columns is None and rows.start == 0:
                    check_is_not_numbered(part)
                names = filled_up(reading.columns or "xyz", part.shape[1])
                columns += named_columns(names, part).items()
            else:
                columns += (_table.columns_of(part) or {name: part}).items()
        if cause := repeated([name for name, _ in columns]):
            raise ValueError(cause)
        yield _table.to_cloud(dict(columns))


def _with_coordinates(arrays: dict[str, _Array]) -> str:
    """The name of an array that has them, or that has x."""
    matrices = [name for name, array in arrays.items() if array.is_matrix()]
    vectors = {name: array for name, array in arrays.items() if len(array.shape) == 1}
    named = [name for name in matrices if name.lower() in _POINTS] + [
        name
        for name, array in vectors.items()
        if "x" in (column.lower() for column in array.dtype.names or [name])
    ]
    if len(found := named or matrices) != 1:
        held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:12])
        raise ValueError(
            f"{'several arrays' if found else 'no array'} could be the coordinates, among "
            f"{held or 'none'}; one of shape (N, 3) has to be named 'points'"
        )
    return found[0]
