"""Reads LAS and LAZ. laspy trusts the sizes in a file, so those are checked first."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import Contents, Details, PointCloud, Reading, spans
from nearfield.io._las._crs import crs_of
from nearfield.io._las._laz import decompressed
from nearfield.io._las._records import (
    Waveforms,
    check_record_count,
    gather_extra_dimensions,
    read_extended_records,
)
from nearfield.io._limits import (
    MAX_LAS_HEADER_BYTES,
    check_header_size,
    check_only_padding,
    check_room,
)
from nearfield.io._names import Columns

_VLR_HEADER_BYTES = 54


def read(file: BinaryIO, reading: Reading) -> Contents:
    return Contents(_chunks(file, reading.size))


def _chunks(file: BinaryIO, size: int) -> Iterator[PointCloud]:
    length = os.fstat(file.fileno()).st_size
    try:
        _check_header_size(file, length)
        header = laspy.LasHeader.read_from(file)
        if not ((np.abs([header.scales, header.offsets]) < 1e100).all() and header.scales.all()):
            raise ValueError("the header's scales and offsets are damaged")
        waveforms = read_extended_records(file, header)
        gather_extra_dimensions(header)
        if not all(field.num_bits for field in header.point_format.extra_dimensions):
            raise ValueError("an extra dimension has no bytes")
        crs, details = crs_of(header), Details(notes=waveforms)
        parts = decompressed if header.are_points_compressed else _uncompressed
        for data in parts(file, header, _end_of_points(header, waveforms, length), size):
            records = laspy.PackedPointRecord.from_buffer(data, header.point_format)
            points, attributes = _points(records, header), _attributes(records)
            yield PointCloud(points, attributes, las_header=header, crs=crs, details=details)
    except (laspy.LaspyException, struct.error, OverflowError) as error:
        raise ValueError(f"not a valid LAS file: {error!r}") from error
    except lazrs.LazrsError as error:
        raise ValueError(f"the compressed points are cut short or damaged: {error}") from error


def _points(records: laspy.PackedPointRecord, header: laspy.LasHeader) -> NDArray[np.float64]:
    steps = np.stack([records.array[axis] for axis in "XYZ"], axis=1)
    return np.asarray(steps * header.scales + header.offsets)


def _attributes(records: laspy.PackedPointRecord) -> Columns:
    return {
        field.name: np.array(
            records[field.name]
            if field.is_standard or field.is_scaled
            else records.array[field.name]
        )
        for field in records.point_format.dimensions[3:]
    }


def _check_header_size(file: BinaryIO, length: int) -> None:
    signature, start, vlrs = struct.unpack("<4s92xII", file.read(104).ljust(104, b"\0"))
    file.seek(0)
    if signature != b"LASF":
        raise ValueError("not a valid LAS file: it must start with 'LASF'")
    if not vlrs * _VLR_HEADER_BYTES < start <= length:
        raise ValueError("the header is cut short or damaged")
    check_header_size(start, MAX_LAS_HEADER_BYTES)
    check_record_count(vlrs)


def _end_of_points(header: laspy.LasHeader, waveforms: Waveforms | None, length: int) -> int:
    """Extended records and waveforms follow the points, and must not be read as more of them."""
    ends = [length]
    if header.number_of_evlrs:
        ends.append(header.start_of_first_evlr)
    if waveforms is not None:
        ends.append(waveforms.start)
    if header.global_encoding.waveform_data_packets_internal:
        ends.append(header.start_of_waveform_data_packet_record)
    return int(min(end for end in ends if end >= header.offset_to_point_data))


def _uncompressed(file: BinaryIO, header: laspy.LasHeader, end: int, size: int) -> Iterator[bytes]:
    count, start, record = header.point_count, header.offset_to_point_data, header.point_format.size
    check_room(count, (end - start) // record)
    check_only_padding(file, start + count * record, end, record, count)
    file.seek(start)
    return (file.read((rows.stop - rows.start) * record) for rows in spans(count, size))
