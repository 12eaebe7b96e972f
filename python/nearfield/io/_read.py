"""`read`: picks the format's reader, and gives its points the origin and type asked for."""

import os
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nearfield.io._cloud import PointCloud
from nearfield.io._precision import origin_for_float32

# Each module has `read(file) -> PointCloud` and raises ValueError for a bad file. It is imported
# on first use, so a format's library is needed only by those who open that format.
_FORMATS = {".las": "_las", ".laz": "_las", ".ply": "_ply", ".pcd": "_pcd"}


def read(
    path: str | os.PathLike[str], origin: ArrayLike | None = None, dtype: DTypeLike | None = None
) -> PointCloud:
    """Reads a LAS, LAZ, PLY or PCD file, chosen by its extension in any letter case.

    Args:
        path: The file.
        origin: Three numbers, subtracted from the coordinates in float64.
        dtype: float32 or float64. By default nothing is lost: points are float32 only if the file
            stores them so and no `origin` is given. Asking for float32 without an `origin` moves
            coordinates that it would damage, such as UTM, and `.origin` says by how much.

    Raises:
        ValueError: The file is damaged or of another format, or an argument is wrong.
        OSError: The file cannot be opened.
        ModuleNotFoundError: The format's library is not installed.
    """
    shift = None if origin is None else _checked_origin(origin)
    wanted = None if dtype is None else np.dtype(dtype)
    if wanted is not None and wanted not in (np.float32, np.float64):
        raise ValueError(f"io.read: dtype must be float32 or float64, got {wanted}")

    cloud = _read_as_stored(Path(path))

    if shift is None:
        shift = origin_for_float32(cloud.points) if wanted == np.float32 else cloud.origin
    points = cloud.points - shift if shift.any() or origin is not None else cloud.points
    return PointCloud(np.asarray(points, dtype=wanted), cloud.attributes, shift)


def _checked_origin(origin: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(origin)
    if values.shape != (3,) or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ValueError(f"io.read: origin must be three finite numbers, got {origin!r}")
    return values.astype(np.float64)


def _read_as_stored(path: Path) -> PointCloud:
    extension = path.suffix.lower()
    if extension not in _FORMATS:
        raise ValueError(f"{path}: the extension must be one of {', '.join(_FORMATS)}")
    with path.open("rb") as file:
        try:
            reader = import_module(f"nearfield.io.{_FORMATS[extension]}")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"{path}: reading {extension} files needs {error.name}: "
                "pip install 'nearfield[cli]'",
                name=error.name,
            ) from error
        try:
            cloud: PointCloud = reader.read(file)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    return cloud
