"""Writes a picture, through Pillow."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io._atomic import replacing
from nearfield.io._formats import needing_extra
from nearfield.tiled._plan import check_is_free, check_is_writable, taken


def check_png_path(path: Path, *, overwrite: bool, new_folder: Path | None = None) -> None:
    """`new_folder` will have been made by the time that the picture is written."""
    if path.suffix.lower() != ".png":
        raise ValueError(f"{path}: the picture's name must end in .png")
    if path.parent.is_dir():
        check_is_writable(path.parent)
    elif new_folder is None or path.parent.resolve() != new_folder.resolve():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    if new_folder is not None and path.resolve() == new_folder.resolve():
        raise ValueError(f"{path} cannot be both the picture and the outputs' folder")
    check_is_free(path, overwrite)
    with needing_extra(f"{path}: a picture"):
        import matplotlib  # noqa: F401


def write_png(
    path: Path,
    image: NDArray[np.uint8],
    *,
    overwrite: bool = False,
    finish: Callable[[BinaryIO], None] = lambda file: None,
) -> None:
    """`image` is [height, width, 3], RGB. `finish` gets the complete file before it is named."""
    from PIL import Image

    try:
        with replacing(path, overwrite=overwrite) as file:
            Image.fromarray(image).save(file, "PNG")
            finish(file)
    except FileExistsError as error:
        raise taken(path) from error
