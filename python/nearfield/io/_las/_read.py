"""Reads LAS and LAZ. laspy and lazrs trust the sizes in a file, so those are checked first."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.vlrs.vlrlist import VLRList

from nearfield.io._cloud import Contents, PointCloud, spans
from nearfield.io._las._stream import Stream, backend
from nearfield.io._limits import (
    MAX_LAS_HEADER_BYTES,
    MAX_LAS_RECORDS,
    check_header_size,
    check_room,
)

_VLR_HEADER_BYTES = 54
_EVLR_HEADER = struct.Struct("<2x16sHQ32x")
_MAX_PARALLEL_CHUNK = 1_000_000  # The parallel decompressor allocates for whole chunks.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format. Each extra byte is one more.


def read(file: BinaryIO, size: int) -> Contents:
    return Contents(_chunks(file, size))


def describes_layout(user: str, record: int) -> bool:
    """Whether a record is a spatial index or waveforms, which only hold in their own file."""
    is_waveform = user == "LASF_Spec" and record == 65535
    return is_waveform or user == "copc" or (user == "LAStools" and record == 30)


def _chunks(file: BinaryIO, size: int) -> Iterator[PointCloud]:
    length = os.fstat(file.fileno()).st_size
    try:
        _check_header_size(file, length)
        header = laspy.LasHeader.read_from(file)
        if not ((np.abs([header.scales, header.offsets]) < 1e100).all() and header.scales.all()):
            raise ValueError("the header's scales and offsets are damaged")
        if not all(field.num_bits for field in header.point_format.extra_dimensions):
            raise ValueError("an extra dimension has no bytes")
        stream = Stream(file)
        _read_extended_records(file, header, length)
        if header.are_points_compressed and header.point_count:
            with stream.in_use():
                reader = _decompressor(file, stream, header, length)
        else:
            check_room(header.point_count, _uncompressed_capacity(header, length))
            file.seek(0)
            reader = laspy.LasReader(file, read_evlrs=False)
        for rows in spans(header.point_count, size):
            with stream.in_use():
                records = reader.read_points(rows.stop - rows.start)
            yield _to_cloud(records, header)
    except (laspy.LaspyException, struct.error, OverflowError) as error:
        raise ValueError(f"not a valid LAS file: {error!r}") from error
    except lazrs.LazrsError as error:
        raise ValueError(f"the compressed points are cut short or damaged: {error}") from error


def _to_cloud(records: laspy.ScaleAwarePointRecord, header: laspy.LasHeader) -> PointCloud:
    points = np.stack([records.X, records.Y, records.Z], axis=1) * header.scales + header.offsets
    # Without the scales, an extra dimension named x is not taken for the coordinate.
    plain = laspy.PackedPointRecord(records.array, records.point_format)
    attributes = {
        field.name: np.array(
            plain[field.name] if field.is_standard or field.is_scaled else plain.array[field.name]
        )
        for field in header.point_format.dimensions[3:]
    }
    return PointCloud(points, attributes, las_header=header)


def _check_header_size(file: BinaryIO, length: int) -> None:
    signature, start, vlrs = struct.unpack("<4s92xII", file.read(104).ljust(104, b"\0"))
    file.seek(0)
    if signature != b"LASF":
        raise ValueError("not a valid LAS file: it must start with 'LASF'")
    if not vlrs * _VLR_HEADER_BYTES < start <= length:
        raise ValueError("the header is cut short or damaged")
    check_header_size(start, MAX_LAS_HEADER_BYTES)
    _check_record_count(vlrs)


def _check_record_count(count: int) -> None:
    if count > MAX_LAS_RECORDS:
        raise ValueError(
            f"the header has {count:,} records, more than the limit of {MAX_LAS_RECORDS:,}"
        )


def _read_extended_records(file: BinaryIO, header: laspy.LasHeader, length: int) -> None:
    """They follow the points, and may hold the CRS."""
    _check_record_count(header.number_of_evlrs)
    header.evlrs = VLRList()
    position, kept = header.start_of_first_evlr, 0
    for _ in range(header.number_of_evlrs):
        file.seek(min(position, length))
        user, record, size = _EVLR_HEADER.unpack(
            file.read(_EVLR_HEADER.size).ljust(_EVLR_HEADER.size, b"\0")
        )
        end = position + _EVLR_HEADER.size + size
        if not header.offset_to_point_data <= position < end <= length:
            raise ValueError("the records after the points are cut short or damaged")
        if not describes_layout(user.partition(b"\0")[0].decode("latin-1"), record):
            kept += size
            check_header_size(kept, MAX_LAS_HEADER_BYTES)
            file.seek(position)
            header.evlrs += VLRList.read_from(file, 1, extended=True)
        position = end


def _uncompressed_capacity(header: laspy.LasHeader, length: int) -> int:
    # Extended records and waveforms follow the points, and must not be read as more of them.
    ends = [length]
    if header.number_of_evlrs:
        ends.append(header.start_of_first_evlr)
    if header.global_encoding.waveform_data_packets_internal:
        ends.append(header.start_of_waveform_data_packet_record)
    start = header.offset_to_point_data
    return int((min(end for end in ends if end >= start) - start) // header.point_format.size)


def _decompressor(
    file: BinaryIO, stream: Stream, header: laspy.LasHeader, length: int
) -> laspy.LasReader:
    layout = lazrs.LazVlr(header.vlrs[header.vlrs.index("LasZipVlr")].record_data)
    if layout.item_size() != header.point_format.size:
        raise ValueError("the compressed records and the header differ on a point's size")
    chunks = _chunk_table(file, header.offset_to_point_data, layout, length)
    check_room(header.point_count, sum(points for points, _ in chunks))
    end = header.offset_to_point_data + 8 + sum(size for _, size in chunks)
    if end > length:
        raise ValueError("the compressed points are cut short or damaged")
    if header.point_format.id in _LAYERS:
        _check_layers(file, header, [size for _, size in chunks])

    file.seek(0)
    parallel = len(chunks) > 1 and max(points for points, _ in chunks) <= _MAX_PARALLEL_CHUNK
    reader = laspy.LasReader(stream, laz_backend=backend(parallel=parallel), read_evlrs=False)
    reader.read_points(0)  # Opens the decompressor, which reads the table.
    # The table does not say how full the last chunk is. With the table read and cut off, a count
    # that is too high runs out of data instead of decoding the table as points.
    stream.end = end
    return reader


def _check_layers(file: BinaryIO, header: laspy.LasHeader, chunk_sizes: list[int]) -> None:
    """A chunk has its first point, a count, and its layers' sizes, for which lazrs allocates."""
    layers = _LAYERS[header.point_format.id] + header.point_format.num_extra_bytes
    start = header.offset_to_point_data + 8
    for size in filter(None, chunk_sizes):
        file.seek(start + header.point_format.size + 4)
        if sum(struct.unpack(f"<{layers}I", file.read(4 * layers))) > size:
            raise ValueError("the compressed points are damaged: layers exceed their chunk")
        start += size


def _chunk_table(
    file: BinaryIO, start: int, layout: lazrs.LazVlr, length: int
) -> list[tuple[int, int]]:
    """Points and bytes of each chunk. lazrs aborts the process on a length it cannot allocate."""

    def number(form: str, position: int) -> int:
        file.seek(position)
        return int(struct.unpack(form, file.read(8).ljust(8, b"\0"))[0])

    offset = number("<q", start)
    if offset == -1:  # A writer that cannot seek puts it last.
        offset = number("<q", length - 8)
    if not start < offset <= length - 8 or number("<4xI", offset) > length:
        raise ValueError("the compressed points are cut short or damaged: no valid chunk table")
    file.seek(start)
    return list(lazrs.read_chunk_table(file, layout))
