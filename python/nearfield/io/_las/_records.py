"""The records around a LAS file's points: extended ones, waveforms, and extra dimensions."""

import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import laspy
from laspy.vlrs.known import ExtraBytesVlr
from laspy.vlrs.vlrlist import VLRList

from nearfield.io._limits import MAX_LAS_HEADER_BYTES, MAX_LAS_RECORDS, check_header_size
from nearfield.io._names import Namer

LONGEST_NAME = 31

_EVLR_HEADER = struct.Struct("<2x16sHQ32x")
_WAVEFORMS = ("LASF_Spec", 65535)
_WAVEFORM_START = 227  # In the header, where the start and the number of extended records follow.
_BLOCK = 1 << 20


class Waveforms(NamedTuple):
    """Where a file has them. They can be many times its points, so they are never held."""

    path: Path
    modified: int
    start: int
    size: int

    def check(self) -> None:
        if not self.path.exists() or self.path.stat().st_mtime_ns != self.modified:
            raise ValueError(f"its waveforms are in {self.path}, which changed after it was read")

    def append_to(self, file: BinaryIO, header: laspy.LasHeader) -> None:
        """After all else. Points refer to their waveform by its place within the record."""
        start = file.seek(0, os.SEEK_END)
        with self.path.open("rb") as source:
            source.seek(self.start)
            for done in range(0, self.size, _BLOCK):
                file.write(source.read(min(_BLOCK, self.size - done)))
        file.seek(_WAVEFORM_START)
        file.write(struct.pack("<Q", start))
        if header.version.minor >= 4:
            first = header.start_of_first_evlr if header.number_of_evlrs else start
            file.write(struct.pack("<QI", first, header.number_of_evlrs + 1))


def describes_layout(user: str, record: int) -> bool:
    """Whether a record is a spatial index or waveforms, whose place in their file matters."""
    return (user, record) in (_WAVEFORMS, ("LAStools", 30)) or user == "copc"


def check_record_count(count: int) -> None:
    if count > MAX_LAS_RECORDS:
        raise ValueError(
            f"the header has {count:,} records, more than the limit of {MAX_LAS_RECORDS:,}"
        )


def read_extended_records(file: BinaryIO, header: laspy.LasHeader) -> Waveforms | None:
    """They follow the points, and may hold the CRS."""
    check_record_count(header.number_of_evlrs)
    status = os.fstat(file.fileno())
    header.evlrs = VLRList()
    position, kept = header.start_of_first_evlr, 0
    waveform_start = header.start_of_waveform_data_packet_record
    for _ in range(header.number_of_evlrs):
        kind, size = _record_at(file, min(position, status.st_size))
        if not header.offset_to_point_data <= position <= status.st_size - size:
            raise ValueError("the records after the points are cut short or damaged")
        if kind == _WAVEFORMS:
            waveform_start = position
        elif not describes_layout(*kind):
            kept += size
            check_header_size(kept, MAX_LAS_HEADER_BYTES)
            file.seek(position)
            header.evlrs += VLRList.read_from(file, 1, extended=True)
        position += size

    if not header.offset_to_point_data <= waveform_start < status.st_size:
        return None
    (_, record), size = _record_at(file, waveform_start)
    if record != _WAVEFORMS[1]:  # Writers differ on the user.
        return None
    size = min(size, status.st_size - waveform_start)
    return Waveforms(Path(file.name).absolute(), status.st_mtime_ns, waveform_start, size)


def gather_extra_dimensions(header: laspy.LasHeader) -> None:
    """laspy only looks at the first record that describes some, and takes no name twice."""
    records = [*header.vlrs.extract("ExtraBytesVlr"), *header.evlrs.extract("ExtraBytesVlr")]
    if not records:
        return
    layout, gathered = laspy.PointFormat(header.point_format.id), ExtraBytesVlr()
    taken = {*layout.dimension_names, *layout.dtype().names}
    for entry in (entry for record in records for entry in record.extra_bytes_structs):
        if layout.size + entry.dtype().itemsize > header.point_format.size:
            break  # Some writers leave an outdated record behind the true one.
        if (name := entry.format_name()) in taken or not name:
            entry.name = Namer(taken, LONGEST_NAME)(name or "unnamed").encode()[:LONGEST_NAME]
        taken.add(entry.format_name())
        one = ExtraBytesVlr()
        one.extra_bytes_structs = [entry]
        layout.add_extra_dimension(*one.type_of_extra_dims())
        gathered.extra_bytes_structs.append(entry)
    if rest := header.point_format.size - layout.size:
        layout.dimensions.append(
            laspy.DimensionInfo(
                Namer(taken)("ExtraBytes"),
                laspy.DimensionKind.UnsignedInteger,
                num_bits=8 * rest,
                num_elements=rest,
                is_standard=False,
            )
        )
    header.point_format.dimensions[:] = layout.dimensions
    header.vlrs.append(gathered)


def _record_at(file: BinaryIO, position: int) -> tuple[tuple[str, int], int]:
    """An extended record's user and number, and its size with its header."""
    file.seek(position)
    user, record, size = _EVLR_HEADER.unpack(
        file.read(_EVLR_HEADER.size).ljust(_EVLR_HEADER.size, b"\0")
    )
    return (user.partition(b"\0")[0].decode("latin-1"), record), _EVLR_HEADER.size + size
