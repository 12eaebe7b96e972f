"""Picks the format's reader, and gives its points the origin and type asked for."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nearfield.io._cloud import Contents, PointCloud, Reading
from nearfield.io._color import brightest
from nearfield.io._columns import checked_columns
from nearfield.io._formats import format_of, is_table
from nearfield.io._precision import fits_float32, origin_for_float32

CHUNK_SIZE = 250_000


def read(
    path: str | os.PathLike[str],
    origin: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    encoding: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> PointCloud:
    """Reads a point cloud in the format of its extension, which may be in any letter case.

    Args:
        path: A .las, .laz, .e57, .ptx, .ply, .pcd, .npy or .npz file, a .bin sweep of KITTI or
            nuScenes, or text: .xyz, .txt, .asc, .csv, .tsv or .pts.
        origin: Three numbers, subtracted from the coordinates in float64.
        dtype: float32 or float64. By default nothing is lost: points are float32 only if the file
            stores them so and no `origin` is given. Asking for float32 without an `origin` moves
            coordinates that it would damage, such as UTM, and `.origin` says by how much.
        encoding: Of a text file, such as "cp1252" or "utf-16". The default is UTF-8.
        columns: Names for the columns of text, a NumPy matrix or a sweep, such as "id,y,x,z,code".
            A column named "_" is left out.

    Raises:
        ValueError: The file is damaged or of another format, or an argument is wrong.
        OSError: The file cannot be opened.
        ModuleNotFoundError: The format's library is not installed.
    """
    shift = None if origin is None else checked_origin("io.read", origin)
    wanted = None if dtype is None else np.dtype(dtype)
    if wanted is not None and wanted not in (np.float32, np.float64):
        raise ValueError(f"io.read: dtype must be float32 or float64, got {wanted}")

    with opened(Path(path), checked_reading(CHUNK_SIZE, encoding, columns)) as contents:
        cloud = _joined(contents.chunks)
        details = replace(
            cloud.details,
            size=len(cloud.points),
            structure=contents.structure(),
            brightest=brightest(cloud.attributes),
            spelling=contents.spelling,
        )

    points = cloud.points
    if shift is None and wanted == np.float32 and (needed := origin_for_float32(points)).any():
        shift = needed
    if shift is not None:
        points = points - shift
    elif wanted is None and contents.declares_float32 and fits_float32(points):
        points = points.astype(np.float32)
    return replace(
        cloud,
        points=np.asarray(points, dtype=wanted),
        origin=cloud.origin if shift is None else shift,
        details=details,
    )


def read_chunks(
    path: str | os.PathLike[str],
    size: int = CHUNK_SIZE,
    *,
    encoding: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> Iterator[PointCloud]:
    """Reads a file like `read`, at most `size` points at a time and in bounded memory.

    There is at least one chunk, and all have the same attributes and types. Coordinates in text are
    float64. Damage may only show, as a ValueError, when its chunk is reached. Compressed PCD, PLY
    with lists in its vertices, and NPZ arrays in column order are held in memory as a whole.
    """
    if not isinstance(size, int | np.integer) or size < 1:
        raise ValueError(f"io.read_chunks: size must be a positive integer, got {size!r}")
    with opened(Path(path), checked_reading(int(size), encoding, columns)) as contents:
        yield from contents.chunks


def checked_origin(op: str, origin: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(origin)
    if values.shape != (3,) or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ValueError(f"{op}: origin must be three finite numbers, got {origin!r}")
    return values.astype(np.float64)


def checked_reading(
    size: int, encoding: str | None, columns: str | Sequence[str] | None
) -> Reading:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
    except LookupError as error:
        raise ValueError(
            f"encoding must be one of Python's, such as cp1252 or utf-16, got {encoding!r}"
        ) from error
    return Reading(size, encoding, None if columns is None else checked_columns(columns))


@contextmanager
def opened(path: Path, reading: Reading) -> Iterator[Contents]:
    """The chunks know their file, and so do the errors."""
    reader = format_of(path)
    source = path.absolute()
    with path.open("rb") as file:
        version = os.fstat(file.fileno()).st_mtime_ns
        in_file = partial(_brightest_in, source, version, replace(reading, size=CHUNK_SIZE))

        def of_this_file(chunk: PointCloud) -> PointCloud:
            details = replace(chunk.details, names=frozenset(chunk.attributes), brightest=in_file)
            return replace(chunk, source=source, details=details)

        try:
            if reading.columns is not None and not is_table(path):
                raise ValueError("columns can only be named in text, NumPy and .bin files")
            if not file.peek(1):
                raise ValueError("the file is empty")
            contents: Contents = reader.read(file, reading)
            yield contents._replace(chunks=map(of_this_file, contents.chunks))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error


@lru_cache(64)
def _brightest_in(path: Path, version: int, reading: Reading) -> float:
    """As far as the colours' depth depends on it. `version` only tells files apart in the cache."""
    peak = 0.0
    with opened(path, reading) as contents:
        for chunk in contents.chunks:
            if (peak := max(peak, brightest(chunk.attributes))) > 255:
                break
    return peak


def _joined(chunks: Iterator[PointCloud]) -> PointCloud:
    first = next(chunks)
    points = first.points.copy()
    attributes = {name: values.copy() for name, values in first.attributes.items()}
    for chunk in chunks:
        _append(points, chunk.points)
        for name, values in chunk.attributes.items():
            _append(attributes[name], values)
    return replace(first, points=points, attributes=attributes)


def _append(whole: NDArray[Any], part: NDArray[Any]) -> None:
    """Growing in place moves pages and not bytes, so the cloud is never held twice."""
    start = len(whole)
    whole.resize((start + len(part), *whole.shape[1:]), refcheck=False)
    whole[start:] = part
