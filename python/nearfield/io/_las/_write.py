"""Writes LAS and LAZ: standard fields in their places, and all else as extra dimensions."""

from typing import Any, BinaryIO

import laspy
import numpy as np
from laspy.point.dims import OLD_LASPY_NAMES, DimensionInfo
from laspy.vlrs.known import ExtraBytesStruct
from numpy.typing import NDArray

from nearfield.io import _color
from nearfield.io._description import Conventions, Description, as_numbers, components
from nearfield.io._las._header import header_for, modernise
from nearfield.io._las._records import LONGEST_NAME
from nearfield.io._las._stream import Stream, backend
from nearfield.io._limits import check_field_count
from nearfield.io._names import PDAL_NORMAL, Columns, Namer, as_word, find_name, key
from nearfield.io._scan_angle import DEGREES_A_STEP, find_angle_degrees
from nearfield.io._table import WRITE_SIZE

_MAX_EXTRA_FIELDS = 65535 // 192  # Their descriptions share one record.
_SECONDS_A_WEEK = 604_800

_CONVENTIONS = Conventions(
    color=lambda colors: _color.channels(_color.in_16_bits(colors)),
    normal=lambda normal: components(PDAL_NORMAL, normal),
    other=lambda name, values: (name, values),
    splits=False,
)


def check(cloud: Description, extension: str) -> None:
    _contents(cloud)


def write(file: BinaryIO, cloud: Description, extension: str) -> None:
    header, columns = _contents(cloud)
    compress = extension == ".laz"
    stream = Stream(file)
    with stream.in_use():
        writer = laspy.LasWriter(
            stream, header, compress, backend(), closefd=False, encoding_errors="ignore"
        )
    for part, own, blocks in cloud.blocks(columns, lambda part: _contents(part)[1], WRITE_SIZE):
        for rows in blocks:
            records = _records(header, part.coordinates(rows), own, rows)
            with stream.in_use():
                writer.write_points(records)
    with stream.in_use():
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
        writer.close()
    if waveforms := cloud.details.notes:
        waveforms.append_to(file, writer.header)


def _contents(cloud: Description) -> tuple[laspy.LasHeader, Columns]:
    """The header, and the values of its fields by their names."""
    given = {n: as_numbers(n, v, "LAS") for n, v in cloud.columns(_CONVENTIONS).items()}
    if not np.isfinite(cloud.points).all():
        lost = np.count_nonzero(~np.isfinite(cloud.points).all(axis=1))
        count = "some" if cloud.parts else f"{lost:,}"
        raise ValueError(
            f"LAS cannot store points that are not finite, and the cloud has {count}; "
            ".ply can, and 'nearfield outliers --remove' leaves them out"
        )
    if waveforms := cloud.details.notes:
        waveforms.check()
    header = header_for(cloud, given)
    columns = _take_own_fields(header.point_format, given)
    columns |= _add_fields(header, given, columns)
    if cloud.las_header is None:
        single = np.broadcast_to(np.uint8(1), len(cloud.points))
        times = columns.get("gps_time", np.zeros(1))
        if ((times < 0) | (times > _SECONDS_A_WEEK)).any():
            header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
        columns.setdefault("number_of_returns", columns.setdefault("return_number", single))
    return header, columns


def _take_own_fields(layout: laspy.PointFormat, left: Columns) -> Columns:
    """Moves out of `left` what the point format has a field for, and drops unused extra ones."""
    columns: Columns = {}
    for field in list(layout.extra_dimensions):
        if field.name in left and _holds(field, left[field.name]):
            columns[field.name] = left.pop(field.name)
        else:
            layout.remove_extra_dimension(field.name)
    for field in list(layout.standard_dimensions)[3:]:
        name = find_name(left, field.name)
        values = None if name is None else left[name]
        if field.name == "scan_angle" and (in_degrees := find_angle_degrees(left)):
            name, values = in_degrees, np.rint(left[in_degrees] / DEGREES_A_STEP)
        if name is not None and values is not None and _holds(field, values):
            columns[field.name] = values
            del left[name]
    return columns


def _add_fields(header: laspy.LasHeader, left: Columns, own: Columns) -> Columns:
    """Gives the header an extra dimension for each column, and returns them by their names."""
    layout = header.point_format
    width = sum(values.shape[1] if values.ndim == 2 else 1 for values in left.values())
    check_field_count(len(list(layout.extra_dimensions)) + width, _MAX_EXTRA_FIELDS)
    # PDAL would take another spelling of a standard field for that field.
    standard = set(layout.standard_dimension_names)
    twins = [as_word(name) for name in left if key(name) in standard]
    taken = [*layout.dimension_names, *layout.dtype().names, *OLD_LASPY_NAMES, *twins]
    namer = Namer(taken, LONGEST_NAME)
    added: Columns = {}
    for name, values in left.items():
        if values.ndim == 1:
            added[namer(as_word(name))] = values
        else:
            added |= {namer(as_word(f"{name}_{i}")): v for i, v in enumerate(values.T, 1)}

    old = {entry.format_name(): entry for entry in _descriptions(header)}
    header.add_extra_dims([laspy.ExtraBytesParams(name, added[name].dtype) for name in added])
    entries = _descriptions(header)
    for at, entry in enumerate(entries):
        if entry.format_name() in own:  # laspy's new description lacks the value for "no data".
            entries[at] = entry = old.get(entry.format_name(), entry)
        if entry.data_type != 0:  # laspy would give the first point's value as the range of all.
            entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
    if added:
        modernise(header)
    return added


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
    return (back is values or np.array_equal(back, values, equal_nan=True)) and not (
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
    records = laspy.PackedPointRecord.zeros(len(points), header.point_format)
    records.array["X"], records.array["Y"], records.array["Z"] = steps.T
    for name, values in columns.items():
        field = header.point_format.dimension_by_name(name)
        if name in records.array.dtype.names:
            records.array[name] = _stored(field, values[rows])
        elif len(points):
            records[name] = _stored(field, values[rows])
    return records
