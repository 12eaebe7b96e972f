"""Decompresses LAZ. lazrs trusts the sizes and counts in a file, so those are checked."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import laspy
import lazrs

from nearfield.io._cloud import spans
from nearfield.io._las._stream import Stream, backend
from nearfield.io._limits import check_room, surplus

_MAX_PARALLEL_CHUNK = 1_000_000  # The parallel decompressor allocates for whole chunks.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format. Each extra byte is one more.
_LEAST_BYTES = 16  # The table's place, its version and its length.


def decompressed(file: BinaryIO, header: laspy.LasHeader, end: int, size: int) -> Iterator[bytes]:
    """The records of `size` points at a time. The points and their table stop before `end`."""
    count, start = header.point_count, header.offset_to_point_data
    if count == 0 and end - start < _LEAST_BYTES + header.point_format.size:
        yield b""
        return
    layout = lazrs.LazVlr(header.vlrs[header.vlrs.index("LasZipVlr")].record_data)
    if layout.item_size() != header.point_format.size:
        raise ValueError("the compressed records and the header differ on a point's size")
    stream = Stream(file)
    with stream.in_use():
        chunks = _checked_chunks(file, header, layout)
    if count == 0:
        yield b""
        return

    is_small = max(points for points, _ in chunks) <= _MAX_PARALLEL_CHUNK
    chosen = backend(parallel=len(chunks) > 1 and is_small)
    reader = _opened(file, stream, header, chunks, chosen)
    for rows in spans(count, size):
        with stream.in_use():
            records = reader.read_n_points(rows.stop - rows.start)
        yield records

    # Only these chunks do not say how full they are. A decoder takes its chunk's last byte for
    # the last point, so a byte that is left over means more points.
    if header.point_format.id not in _LAYERS and not layout.uses_variable_size_chunks():
        last = count - sum(points for points, _ in chunks[:-1])
        if chosen != laspy.LazBackend.Lazrs:  # It takes whole chunks, whatever it needs of them.
            stream = Stream(file)
            reader = _opened(file, stream, header, chunks, laspy.LazBackend.Lazrs)
            with stream.in_use():
                reader.seek(count - last)
                reader.read_n_points(last)
        if not stream.has_ended:
            raise surplus(count)
        # Regular points take less than a byte each. The counts by return may be out of date, so
        # they are only believed if the chunk does hold as many.
        more = int(header.number_of_points_by_return.sum()) - count
        if 0 < more <= min(chunks[-1][0] - last, _MAX_PARALLEL_CHUNK):
            with suppress(lazrs.LazrsError):
                with stream.in_use():
                    reader.read_n_points(more)
                raise surplus(count)


def _opened(
    file: BinaryIO,
    stream: Stream,
    header: laspy.LasHeader,
    chunks: list[tuple[int, int]],
    chosen: laspy.LazBackend,
) -> laspy.lasreader.IPointReader:
    file.seek(header.offset_to_point_data)
    with stream.in_use():
        reader = chosen.create_reader(stream, header)
    # With the table read and cut off, a count that is too high runs out of data instead of
    # decoding the table as points.
    stream.end_at(header.offset_to_point_data + 8 + sum(size for _, size in chunks))
    return reader


def _checked_chunks(
    file: BinaryIO, header: laspy.LasHeader, layout: lazrs.LazVlr
) -> list[tuple[int, int]]:
    """Points and bytes of each chunk that has any. The last one may have fewer points."""
    length = file.seek(0, 2)
    start = header.offset_to_point_data
    chunks = _chunk_table(file, start, layout, length)
    check_room(header.point_count, sum(points for points, _ in chunks))
    if start + 8 + sum(size for _, size in chunks) > length:
        raise ValueError("the compressed points are cut short or damaged")
    while chunks and (chunks[-1][0] == 0 or chunks[-1][1] < header.point_format.size):
        chunks.pop()
    if header.point_format.id in _LAYERS:
        least = _count_in_layers(file, header, [size for _, size in chunks])
    elif layout.uses_variable_size_chunks():
        least = sum(points for points, _ in chunks)
    else:
        least = sum(points for points, _ in chunks[:-1]) + bool(chunks)
    if header.point_count < least:
        raise surplus(header.point_count)
    is_exact = header.point_format.id in _LAYERS
    check_room(header.point_count, least if is_exact else sum(points for points, _ in chunks))
    return chunks


def _count_in_layers(file: BinaryIO, header: laspy.LasHeader, chunk_sizes: list[int]) -> int:
    """A chunk has its first point, a count, and its layers' sizes, for which lazrs allocates."""
    layers = _LAYERS[header.point_format.id] + header.point_format.num_extra_bytes
    start, total = header.offset_to_point_data + 8, 0
    for size in chunk_sizes:
        if size > header.point_format.size + 4 + 4 * layers:
            file.seek(start + header.point_format.size)
            count, *sizes = struct.unpack(f"<{1 + layers}I", file.read(4 + 4 * layers))
            if sum(sizes) > size:
                raise ValueError("the compressed points are damaged: layers exceed their chunk")
            total += count
        start += size
    return total


def _chunk_table(
    file: BinaryIO, start: int, layout: lazrs.LazVlr, length: int
) -> list[tuple[int, int]]:
    """lazrs aborts the process on a length that it cannot allocate."""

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
