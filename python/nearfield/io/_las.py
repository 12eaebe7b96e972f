"""LAS and LAZ, through laspy and lazrs."""

import os
import struct
from io import BytesIO
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from nearfield.io._cloud import PointCloud
from nearfield.io._table import check_room

_VLR_HEADER_BYTES = 54


def read(file: BinaryIO) -> PointCloud:
    size = os.fstat(file.fileno()).st_size
    try:
        _check_header_size(file, size)
        reader = laspy.LasReader(file, read_evlrs=False)
        header = reader.header
        if header.are_points_compressed and header.point_count:
            records = _decompress(file, header)
        else:
            check_room(header.point_count, _uncompressed_capacity(header, size))
            records = reader.read_points(-1)
    except (laspy.LaspyException, struct.error) as error:
        raise ValueError(f"not a valid LAS file: {error!r}") from error
    except lazrs.LazrsError as error:
        raise ValueError(f"the compressed points are cut short or damaged: {error}") from error

    points = np.stack([records.X, records.Y, records.Z], axis=1) * header.scales + header.offsets
    names = [name for name in header.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return PointCloud(points, {name: np.array(records[name]) for name in names})


def _check_header_size(file: BinaryIO, size: int) -> None:
    """laspy allocates by the offset of the points and loops over the VLRs, trusting both."""
    signature, start, vlrs = struct.unpack("<4s92xII", file.read(104).ljust(104, b"\0"))
    file.seek(0)
    if signature != b"LASF":
        raise ValueError("not a valid LAS file: it must start with 'LASF'")
    if not vlrs * _VLR_HEADER_BYTES < start <= size:
        raise ValueError("the header is cut short or damaged")


def _uncompressed_capacity(header: laspy.LasHeader, size: int) -> int:
    # Extended records and waveforms follow the points, and must not be read as more of them.
    ends = [size]
    if header.number_of_evlrs:
        ends.append(header.start_of_first_evlr)
    if header.global_encoding.waveform_data_packets_internal:
        ends.append(header.start_of_waveform_data_packet_record)
    start = header.offset_to_point_data
    return int((min(end for end in ends if end >= start) - start) // header.point_format.size)


def _decompress(file: BinaryIO, header: laspy.LasHeader) -> laspy.ScaleAwarePointRecord:
    layout = lazrs.LazVlr(header.vlrs[header.vlrs.index("LasZipVlr")].record_data)
    if layout.item_size() != header.point_format.size:
        raise ValueError("the compressed records and the header differ on a point's size")
    file.seek(0)
    data = BytesIO(file.read())
    chunks = _chunk_table(data, header.offset_to_point_data, layout)
    check_room(header.point_count, sum(points for points, _ in chunks))

    data.seek(0)
    # The parallel decompressor's thread pool hangs after the fork of a data loader.
    reader = laspy.LasReader(data, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
    reader.read_points(0)  # Opens the decompressor, which reads the table.
    # The table does not say how full the last chunk is. With the table read and cut off, a count
    # that is too high runs out of data instead of decoding the table as points.
    data.truncate(header.offset_to_point_data + 8 + sum(length for _, length in chunks))
    return reader.read_points(-1)


def _chunk_table(data: BytesIO, start: int, layout: lazrs.LazVlr) -> list[tuple[int, int]]:
    """Points and bytes of each chunk. lazrs aborts the process on a length it cannot allocate."""
    raw = data.getvalue()
    (offset,) = struct.unpack_from("<q", raw, start)
    if offset == -1:  # A writer that cannot seek puts it last.
        (offset,) = struct.unpack_from("<q", raw, -8)
    if not start < offset <= len(raw) - 8 or struct.unpack_from("<4xI", raw, offset)[0] > len(raw):
        raise ValueError("the compressed points are cut short or damaged: no valid chunk table")
    data.seek(start)
    return list(lazrs.read_chunk_table(data, layout))
