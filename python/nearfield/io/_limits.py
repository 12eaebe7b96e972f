"""What a header may promise. All of it is checked before anything is allocated for the points."""

from typing import BinaryIO

MAX_HEADER_BYTES = 1 << 20
MAX_FIELDS = 1024

MAX_LAS_HEADER_BYTES = 16 << 20  # With its records, and as much again for the extended ones.
MAX_LAS_RECORDS = 4096

_BLOCK = 1 << 16


def check_header_size(size: int, limit: int = MAX_HEADER_BYTES) -> None:
    if size > limit:
        raise ValueError(f"the header goes on past the limit of {limit >> 20} MiB")


def check_field_count(count: int, limit: int = MAX_FIELDS) -> None:
    if count > limit:
        raise ValueError(f"{count:,} fields a point are more than the limit of {limit:,}")


def check_room(promised: int, capacity: int) -> None:
    if promised > capacity:
        raise ValueError(
            f"the header promises {promised:,} points, but the file holds at most "
            f"{max(capacity, 0):,}: it is cut short or damaged"
        )


def surplus(promised: int) -> ValueError:
    return ValueError(
        f"the header promises {promised:,} points, but more follow it: its count is damaged"
    )


def check_only_padding(file: BinaryIO, start: int, end: int, record: int, promised: int) -> None:
    """Between the last point and `end` there must be no room for another, or only filler."""
    if end - start < record:
        return
    file.seek(start)
    for position in range(start, end, _BLOCK):
        if file.read(min(_BLOCK, end - position)).strip(b"\0 \r\n"):
            raise surplus(promised)
