"""What a header may promise. All of it is checked before anything is allocated for the points."""

MAX_HEADER_BYTES = 1 << 20
MAX_FIELDS = 1024

MAX_LAS_HEADER_BYTES = 16 << 20  # With its records, and as much again for the extended ones.
MAX_LAS_RECORDS = 4096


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
