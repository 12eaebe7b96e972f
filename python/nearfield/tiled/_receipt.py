"""What an output was made from, so that a job can tell its own finished outputs from other files.

A receipt is an extended attribute, so it appears together with its file and follows it when that
moves. Where the file system has none, it is a file in a hidden folder beside the output.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nearfield.io._atomic import replacing

_ATTRIBUTE = "user.nearfield.receipt"
_FOLDER = ".nearfield-receipts"
_BLOCK = 1 << 20


class Written(NamedTuple):
    """What a job's last stage returns for a tile."""

    points: int
    tallies: Mapping[str, float]


class Receipt(NamedTuple):
    work: str  # The `fingerprint` of all that the output depends on.
    written: Written


def fingerprint(*parts: object) -> str:
    """The same for equal numbers of any type."""
    text = json.dumps(parts, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    plain = json.dumps(json.loads(text, parse_int=float), sort_keys=True)
    return hashlib.sha256(plain.encode()).hexdigest()


def checksum(path: Path) -> str:
    """Of the contents, since a copy has another date, and a changed file may have the same."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            total = zlib.crc32(block, total)
        return f"{file.tell()}:{total:08x}"


def attach(file: BinaryIO, path: Path, receipt: Receipt) -> None:
    """To a complete file that is about to become `path`."""
    file.flush()
    os.fsync(file.fileno())  # A file server only settles the date now.
    data = json.dumps([_state(os.fstat(file.fileno())), receipt.work, *receipt.written]).encode()
    try:
        os.setxattr(file.fileno(), _ATTRIBUTE, data)
    except (AttributeError, OSError):
        (path.parent / _FOLDER).mkdir(exist_ok=True)
        with replacing(path.parent / _FOLDER / path.name) as beside:
            beside.write(data)


def receipt_of(path: Path) -> Receipt | None:
    """None if there is none, or if the file has changed since."""
    with suppress(OSError, TypeError, ValueError):
        try:
            data = os.getxattr(path, _ATTRIBUTE)
        except (AttributeError, OSError):
            data = (path.parent / _FOLDER / path.name).read_bytes()
        state, work, points, tallies = json.loads(data)
        if state == _state(path.stat()):
            return Receipt(work, Written(points, tallies))
    return None


def _state(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]
