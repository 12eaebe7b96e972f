"""Checks a cloud, and has the format's writer make its file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfield.io._atomic import is_same_file, replacing
from nearfield.io._cloud import PointCloud
from nearfield.io._crs import parse_crs
from nearfield.io._description import Description, describe
from nearfield.io._formats import writer_of
from nearfield.io._limits import check_field_count
from nearfield.io._read import checked_origin


def write(
    path: str | os.PathLike[str],
    cloud: PointCloud | ArrayLike,
    attributes: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Writes a file, whole or not at all, in the format of its extension.

    Points keep their order and attributes, and get their `origin` back. In the format that it came
    from, a cloud keeps its names and values and the rest of its file, such as a mesh's faces. In
    another, its colours, normals and standard fields follow that format's conventions. Characters
    that the format does not allow in a name become underscores.

    Args:
        path: The file. Any other of that name is replaced, but never the cloud's own `source`.
        cloud: What `read` gave, or points [N, 3].
        attributes: More of them, each [N] or [N, C]. They replace the cloud's own of the same name
            in any letter case. A "normal" or a "color", each [N, 3], replaces the cloud's under
            any name, and is stored as the format expects.

    Raises:
        ValueError: The format cannot hold a value, or an argument is wrong.
        OSError: The file cannot be written.
        ModuleNotFoundError: The format's library is not installed.
    """
    path = Path(path)
    with _described(path, cloud, attributes or {}) as description, replacing(path) as file:
        writer_of(path).write(file, description, path.suffix.lower())


def write_into(
    file: BinaryIO, path: Path, cloud: PointCloud, added: Mapping[str, ArrayLike]
) -> None:
    """Fills a file that is to become `path`."""
    with _described(path, cloud, added) as description:
        writer_of(path).write(file, description, path.suffix.lower())


def check_fits(path: Path, cloud: PointCloud, added: Mapping[str, ArrayLike]) -> None:
    """Raises the ValueError that `write` would."""
    with _described(path, cloud, added) as description:
        writer_of(path).check(description, path.suffix.lower())


@contextmanager
def _described(
    path: Path, cloud: PointCloud | ArrayLike, added: Mapping[str, ArrayLike]
) -> Iterator[Description]:
    """Errors in the block name the file."""
    writer_of(path)
    cloud = _checked(cloud)
    columns = {name: _checked_attribute(name, v, len(cloud.points)) for name, v in added.items()}
    if cloud.source is not None and is_same_file(path, cloud.source):
        raise ValueError(f"{path}: this is the input, which is never overwritten")
    try:
        check_field_count(3 + len(cloud.attributes.keys() | columns.keys()))
        yield describe(cloud, columns, path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _checked(cloud: PointCloud | ArrayLike) -> PointCloud:
    if not isinstance(cloud, PointCloud):
        cloud = PointCloud(np.asarray(cloud))
    points = np.asarray(cloud.points)
    if points.shape[1:] != (3,) or points.dtype.kind not in "iuf":
        raise ValueError(
            f"io.write: points must be numbers of shape (N, 3), got {points.dtype} {points.shape}"
        )
    if points.dtype != np.float32:
        points = points.astype(np.float64, copy=False)
    attributes = {n: _checked_attribute(n, v, len(points)) for n, v in cloud.attributes.items()}
    origin = checked_origin("io.write", cloud.origin)
    crs = None if cloud.crs is None else parse_crs(str(cloud.crs))
    return replace(cloud, points=points, attributes=attributes, origin=origin, crs=crs)


def _checked_attribute(name: object, given: ArrayLike, count: int) -> NDArray[Any]:
    if not isinstance(name, str):
        raise TypeError(f"io.write: an attribute's name must be a string, got {name!r}")
    values = np.asarray(given)
    if values.ndim not in (1, 2) or len(values) != count or 0 in values.shape[1:]:
        raise ValueError(
            f"io.write: attribute {name!r} must have shape ({count},) or ({count}, C), "
            f"got {values.shape}"
        )
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind not in "biufUTO" or (kind == "f" and size > 8):
        raise ValueError(
            f"io.write: attribute {name!r} must hold real numbers or text, got {values.dtype}"
        )
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if kind == "b":
        return values.astype(np.uint8)
    if kind == "f" and size < 4:
        return values.astype(np.float32)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))
