"""Checks a cloud, and has the format's writer make its file."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearfield.io._atomic import is_same_file, replacing
from nearfield.io._cloud import PointCloud
from nearfield.io._formats import format_of, is_same_format
from nearfield.io._limits import check_field_count
from nearfield.io._names import (
    Columns,
    merged,
    with_joined_normal,
    with_ply_names,
    without_ply_prefix,
)
from nearfield.io._read import checked_origin


def write(
    path: str | os.PathLike[str],
    cloud: PointCloud | ArrayLike,
    attributes: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Writes a file, whole or not at all, in the format of its extension.

    Points keep their order and attributes, and get their `origin` back. A cloud from LAS or LAZ
    keeps its CRS, scales and offsets in those formats. Characters that the format does not allow in
    a name become underscores.

    Args:
        path: The file. Any other of that name is replaced, but never the cloud's own `source`.
        cloud: What `read` gave, or points [N, 3].
        attributes: More of them, each [N] or [N, C]. They replace the cloud's own of the same name
            in any letter case. A "normal", [N, 3], gets the format's usual names.

    Raises:
        ValueError: The format cannot hold a value, or an argument is wrong.
        OSError: The file cannot be written.
        ModuleNotFoundError: The format's library is not installed.
    """
    write_by_way_of(Path(path), cloud, attributes or {}, folder=None)


def write_by_way_of(
    path: Path, cloud: PointCloud | ArrayLike, added: Mapping[str, ArrayLike], folder: Path | None
) -> None:
    """The unfinished file lies in `folder`, or else beside `path`."""
    writer = format_of(path)
    cloud = _checked(cloud)
    added = {name: _checked_attribute(name, v, len(cloud.points)) for name, v in added.items()}
    if cloud.source is not None and is_same_file(path, cloud.source):
        raise ValueError(f"{path}: this is the input, which is never overwritten")
    try:
        check_field_count(3 + len(cloud.attributes.keys() | added.keys()))
        cloud = replace(cloud, attributes=_named_for(path, cloud, added))
        with replacing(path, folder) as file:
            writer.write(file, cloud, path.suffix.lower())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _named_for(path: Path, cloud: PointCloud, added: Columns) -> Columns:
    """Names stay as they are within a format, and follow the new one's customs in a conversion."""
    own = cloud.attributes
    stays = cloud.source is not None and is_same_format(cloud.source, path)
    if cloud.source is not None and not stays:
        own, added = with_joined_normal(without_ply_prefix(own)), without_ply_prefix(added)
    columns = merged(own, added)
    if path.suffix.lower() != ".ply":
        return columns
    return with_ply_names(columns, kept=own if stays else ())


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
    return replace(cloud, points=points, attributes=attributes, origin=origin)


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
