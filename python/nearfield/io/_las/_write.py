"""Writes LAS and LAZ, under the header that a cloud came with or a new one."""

from copy import deepcopy
from typing import Any, BinaryIO

import laspy
import numpy as np
from laspy.point.dims import OLD_LASPY_NAMES, DimensionInfo
from laspy.vlrs.known import ExtraBytesStruct
from laspy.vlrs.vlrlist import VLRList
from numpy.typing import NDArray

from nearfield import _core
from nearfield.io._cloud import PointCloud, spans
from nearfield.io._las._read import describes_layout
from nearfield.io._las._stream import Stream, backend
from nearfield.io._limits import check_field_count
from nearfield.io._names import (
    PDAL_NORMAL,
    Columns,
    as_word,
    distinct,
    find_name,
    require_numbers,
    single_columns,
)
from nearfield.io._table import WRITE_SIZE, file_points

_MAX_STEPS = 2**31 - 1
_MAX_EXTRA_FIELDS = 65535 // 192  # Their descriptions share one record.
_LONGEST_NAME = 31
_OLDEST_VERSION = laspy.header.Version(1, 2)  # That laspy writes.
_EXTRA_BYTES_VERSION = laspy.header.Version(1, 4)  # Before it, readers skip their descriptions.


def write(file: BinaryIO, cloud: PointCloud, extension: str) -> None:
    require_numbers(cloud.attributes, "LAS")
    if lost := np.count_nonzero(~np.isfinite(cloud.points).all(axis=1)):
        raise ValueError(f"{lost:,} points are not finite, which LAS cannot store; .ply can")
    header = _new_header(cloud) if cloud.las_header is None else _own_header(cloud.las_header)
    header.generating_software = f"nearfield {_core.version}"
    columns = _fit_fields(header, cloud.attributes)
    if cloud.las_header is None:
        single_return = np.broadcast_to(np.uint8(1), len(cloud.points))
        columns = {"return_number": single_return, "number_of_returns": single_return} | columns

    compress = extension == ".laz"
    stream = Stream(file)
    with stream.in_use():
        writer = laspy.LasWriter(
            stream, header, compress, backend(), closefd=False, encoding_errors="ignore"
        )
    for rows in spans(len(cloud.points), WRITE_SIZE):
        records = _records(header, file_points(cloud, rows), columns, rows)
        with stream.in_use():
            writer.write_points(records)
    with stream.in_use():
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
        writer.close()


def _own_header(original: laspy.LasHeader) -> laspy.LasHeader:
    header = deepcopy(original)
    header.vlrs[:] = [
        vlr for vlr in header.vlrs if not describes_layout(vlr.user_id, vlr.record_id)
    ]
    header.evlrs = VLRList(
        [vlr for vlr in header.evlrs or () if not describes_layout(vlr.user_id, vlr.record_id)]
    )
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        # laspy counts padding as keys, and GeoTIFF's library then refuses the whole CRS.
        directory.geo_keys = [key for key in directory.geo_keys if key.id]
        directory.geo_keys_header.number_of_keys = len(directory.geo_keys)
    header.global_encoding.waveform_data_packets_internal = False
    header.start_of_waveform_data_packet_record = 0
    try:
        header.version = max(header.version, _OLDEST_VERSION)
    except laspy.LaspyException as error:
        raise ValueError(
            f"the input's LAS {header.version} cannot be written: {error!r}"
        ) from error
    return header


def _new_header(cloud: PointCloud) -> laspy.LasHeader:
    has_color = all(find_name(cloud.attributes, name) for name in ("red", "green", "blue"))
    point_format = 6 if not has_color else 8 if find_name(cloud.attributes, "nir") else 7
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.global_encoding.wkt = True  # These point formats require it, with or without a CRS.
    for axis in range(3 if len(cloud.points) else 0):
        header.scales[axis], header.offsets[axis] = _grid(cloud.points[:, axis], cloud.origin[axis])
    return header


def _grid(values: NDArray[np.floating[Any]], origin: float) -> tuple[float, float]:
    """The coarsest power of ten that keeps the values, or the finest that spans them; an offset."""
    offset = np.rint(float(values.min()) / 2 + float(values.max()) / 2 + origin)
    shifted = values.astype(np.float64) + (origin - offset)
    # What the values lost already, to their own type and to being read from decimal digits.
    noise = np.spacing(abs(values)) / 2 + 2 * np.spacing(abs(shifted) + abs(offset))
    widest = abs(shifted).max()
    scale = 10.0 ** np.ceil(np.log10(max(widest / _MAX_STEPS, 0.01)))
    for finer in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
        is_kept = (abs(np.rint(shifted / scale) * scale - shifted) <= noise).all()
        if is_kept or widest / finer > _MAX_STEPS:
            break
        scale = finer
    return float(scale), float(offset)


def _fit_fields(header: laspy.LasHeader, attributes: Columns) -> Columns:
    """Gives the header a field for each attribute, and returns them by their fields' names."""
    layout = header.point_format
    left = dict(attributes)
    columns: Columns = {}
    for field in list(layout.dimensions[3:]):
        name = find_name(left, field.name) if field.is_standard else field.name
        if name in left and _holds(field, left[name]):
            columns[field.name] = left.pop(name)
        elif not field.is_standard:
            layout.remove_extra_dimension(field.name)

    taken = [*layout.dimension_names, *layout.dtype().names, *OLD_LASPY_NAMES]
    words = ((as_word(name), values) for name, values in single_columns(left, PDAL_NORMAL))
    added = distinct(words, taken, _LONGEST_NAME)
    check_field_count(len(list(layout.extra_dimensions)) + len(added), _MAX_EXTRA_FIELDS)
    old = {entry.format_name(): entry for entry in _descriptions(header)}
    header.add_extra_dims([laspy.ExtraBytesParams(name, added[name].dtype) for name in added])
    entries = _descriptions(header)
    for at, entry in enumerate(entries):
        if entry.format_name() in columns:  # laspy's new description lacks the value for "no data".
            entries[at] = entry = old.get(entry.format_name(), entry)
        if entry.data_type != 0:  # laspy would give the first point's value as the range of all.
            entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
    if added and header.version < _EXTRA_BYTES_VERSION:
        header.version = _EXTRA_BYTES_VERSION
        # In older versions, a WKT is the CRS if there are no GeoTIFF keys. Now a flag says so.
        wkt, keys = map(header.vlrs.get, ("WktCoordinateSystemVlr", "GeoKeyDirectoryVlr"))
        header.global_encoding.wkt = bool(wkt and not keys)
    return columns | added


def _descriptions(header: laspy.LasHeader) -> list[ExtraBytesStruct]:
    records = header.vlrs.get("ExtraBytesVlr")
    entries: list[ExtraBytesStruct] = records[0].extra_bytes_structs if records else []
    return entries


def _holds(field: DimensionInfo, values: NDArray[Any]) -> bool:
    """Whether the field can store exactly these values."""
    if values.shape[1:] != ((field.num_elements,) if field.num_elements > 1 else ()):
        return False
    if not (field.is_standard or field.is_scaled):
        return bool(values.dtype == field.dtype.base)
    with np.errstate(invalid="ignore", over="ignore"):
        stored = _stored(field, values)
        back = stored * field.scales + field.offsets if field.is_scaled else stored
    is_bits = field.kind == laspy.DimensionKind.BitField
    return np.array_equal(back, values, equal_nan=True) and not (
        is_bits and stored.max(initial=0) >= 2**field.num_bits
    )


def _stored(field: DimensionInfo, values: NDArray[Any]) -> NDArray[Any]:
    dtype = np.dtype(np.uint8) if field.dtype is None else field.dtype.base
    if field.is_scaled:
        values = (values - field.offsets) / field.scales
        values = values if dtype.kind == "f" else np.rint(values)
    return values.astype(dtype, copy=False)


def _records(
    header: laspy.LasHeader, points: NDArray[np.floating[Any]], columns: Columns, rows: slice
) -> laspy.PackedPointRecord:
    steps = np.rint((points - header.offsets) / header.scales)
    if not -_MAX_STEPS - 1 <= steps.min(initial=0) <= steps.max(initial=0) <= _MAX_STEPS:
        raise ValueError(
            f"the points lie beyond the reach of the header's scales {header.scales.tolist()} "
            f"and offsets {header.offsets.tolist()}"
        )
    records = laspy.PackedPointRecord.zeros(len(points), header.point_format)
    records.array["X"], records.array["Y"], records.array["Z"] = steps.T
    for name, values in columns.items():
        field = header.point_format.dimension_by_name(name)
        if name in records.array.dtype.names:
            records.array[name] = _stored(field, values[rows])
        elif len(points):
            records[name] = _stored(field, values[rows])
    return records
