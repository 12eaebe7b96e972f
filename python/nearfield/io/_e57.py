"""ASTM E57, through pye57's binding of libE57Format. Each scan is put in place by its pose."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from pye57 import libe57
from pye57.utils import convert_spherical_to_cartesian, get_fields, get_node

from nearfield.io._cloud import Contents, PointCloud, Reading
from nearfield.io._crs import parse_crs
from nearfield.io._limits import check_field_count
from nearfield.io._names import Columns

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_NORMAL = ("nor:normalX", "nor:normalY", "nor:normalZ")
_PLACE = {*_CARTESIAN, *_SPHERICAL, "cartesianInvalidState", "sphericalInvalidState"}
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
_NAMES |= dict(zip(_NORMAL, ("nx", "ny", "nz"), strict=True))
_BUFFER_VALUES = 1 << 22

Types = dict[str, np.dtype[Any]]


def read(file: BinaryIO, reading: Reading) -> Contents:
    if file.read(8) != b"ASTM-E57":
        raise ValueError("not an E57 file: it must start with 'ASTM-E57'")
    return Contents(_chunks(str(file.name), reading.size))


def _chunks(path: str, size: int) -> Iterator[PointCloud]:
    try:
        # pye57's own class would try to delete a file that it fails on.
        with closing(libe57.ImageFile(path, "r")) as image:
            scans, crs = list(image.root()["data3D"]), _crs_of(image.root())
            fields = [_fields_of(scan) for scan in scans]
            types = _common_types(fields)
            yield _cloud(np.empty((0, 3)), {}, types, 0, crs)
            for number, (scan, own) in enumerate(zip(scans, fields, strict=True)):
                for columns in _records(image, scan, list(own), size):
                    yield _cloud(*_placed(columns, scan), types, number, crs)
    except libe57.E57Exception as error:
        cause = str(error).strip().splitlines()[0]
        raise ValueError(f"the E57 file is cut short or damaged: {cause}") from error


def _crs_of(root: Any) -> Any:
    """Many writers put a remark there."""
    if root.isDefined("coordinateMetadata") and (
        text := root["coordinateMetadata"].value().strip()
    ):
        with suppress(ValueError):
            # pyproj would also search its database for a name that is only alike.
            return parse_crs(text) if any(mark in text for mark in ":[+") else None
    return None


def _fields_of(scan: Any) -> Types:
    """Those that hold numbers."""
    prototype, types = libe57.StructureNode(scan["points"].prototype()), Types()
    for name in get_fields(prototype):
        node = get_node(prototype, name)
        if isinstance(node, libe57.IntegerNode):
            ends = map(np.min_scalar_type, (node.minimum(), node.maximum()))
            types[name] = np.result_type(*ends)
        elif isinstance(node, libe57.FloatNode):
            types[name] = np.dtype("f4" if node.precision() == libe57.E57_SINGLE else "f8")
        elif isinstance(node, libe57.ScaledIntegerNode):
            types[name] = np.dtype("f8")
    if not any(types.keys() >= set(axes) for axes in (_CARTESIAN, _SPHERICAL)):
        raise ValueError(f"a scan has no coordinates, only {', '.join(types)}")
    return types


def _common_types(fields: list[Types]) -> Types:
    names = dict.fromkeys(name for own in fields for name in own if name not in _PLACE)
    check_field_count(3 + len(names))
    return {name: np.result_type(*(own[name] for own in fields if name in own)) for name in names}


def _records(image: Any, scan: Any, names: list[str], size: int) -> Iterator[Columns]:
    """Each part overwrites the one before."""
    size = min(size, _BUFFER_VALUES // len(names), scan["points"].childCount())
    if size == 0:
        return
    columns, buffers = {name: np.empty(size) for name in names}, libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(libe57.SourceDestBuffer(image, name, values, size, True, True))
    with closing(scan["points"].reader(buffers)) as reader:
        while count := reader.read():
            yield {name: values[:count] for name, values in columns.items()}


def _placed(columns: Columns, scan: Any) -> tuple[NDArray[np.float64], Columns]:
    """Without the beams that had no return."""
    is_cartesian = columns.keys() >= set(_CARTESIAN)
    state = columns.get("cartesianInvalidState" if is_cartesian else "sphericalInvalidState")
    if state is not None:
        columns = {name: values[state == 0] for name, values in columns.items()}
    points = np.stack([columns[name] for name in (_CARTESIAN if is_cartesian else _SPHERICAL)], 1)
    if not is_cartesian:
        points = convert_spherical_to_cartesian(points)
    turn = _part_of_pose(scan, "rotation", "wxyz", [1, 0, 0, 0])
    if not turn.any():
        raise ValueError("a scan's rotation is zero")
    turn /= np.linalg.norm(turn)
    if columns.keys() >= set(_NORMAL):
        normals = _rotated(np.stack([columns[name] for name in _NORMAL], 1), turn)
        columns = columns | dict(zip(_NORMAL, normals.T, strict=True))
    return _rotated(points, turn) + _part_of_pose(scan, "translation", "xyz", [0, 0, 0]), columns


def _part_of_pose(scan: Any, part: str, names: str, default: list[int]) -> NDArray[np.float64]:
    if not (scan.isDefined("pose") and scan["pose"].isDefined(part)):
        return np.array(default, np.float64)
    return np.array([scan["pose"][part][name].value() for name in names], np.float64)


def _rotated(vectors: NDArray[Any], quaternion: NDArray[np.float64]) -> NDArray[Any]:
    twice = 2 * np.cross(quaternion[1:], vectors)
    return np.asarray(vectors + quaternion[0] * twice + np.cross(quaternion[1:], twice))


def _cloud(points: NDArray[Any], columns: Columns, types: Types, scan: int, crs: Any) -> PointCloud:
    """What a scan lacks is NaN, or 0 in integers and colours."""
    attributes = {}
    for name, dtype in types.items():
        gap = np.nan if dtype.kind == "f" and not name.startswith("color") else 0
        values = (
            columns[name].astype(dtype) if name in columns else np.full(len(points), gap, dtype)
        )
        attributes[_NAMES.get(name, name)] = values
    return PointCloud(points, attributes | {"scan": np.full(len(points), scan, np.uint32)}, crs=crs)
