"""Writes PNG with the standard library, so that the demo runs on an install without extras."""

import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nearfield.io._atomic import replacing


def check_png_path(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise ValueError(f"{path}: the picture's name must end in .png")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")


def write_png(path: Path, image: NDArray[np.uint8]) -> None:
    """`image` is [height, width, 3], RGB."""
    height, width, _ = image.shape
    rows = np.pad(image.reshape(height, -1), ((0, 0), (1, 0)))  # Each starts with "no filter".
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    with replacing(path) as file:
        file.write(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
