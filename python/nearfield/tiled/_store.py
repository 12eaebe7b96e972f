"""Arrays that one stage of a job leaves for the next, and one tile for its neighbours."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from nearfield.io._atomic import replacing


@dataclass(frozen=True)
class Store:
    """In a folder that all workers see, or without one in this process's memory."""

    folder: Path | None
    held: dict[str, Any] = field(default_factory=dict)

    def put(self, name: str, array: NDArray[Any]) -> None:
        if self.folder is None:
            self.held[name] = array
            return
        if not self.folder.is_dir():
            raise ValueError(f"a worker cannot see {self.folder.parent}, which all have to share")
        array = np.ascontiguousarray(array)
        # Whole or not at all, since a task may run again while others read what it left.
        with replacing(self.folder / f"{name}.npy") as file:
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.write(array.reshape(-1).view(np.uint8).data)

    def get(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        """It must not be written to."""
        if self.folder is None:
            return np.asarray(self.held[name][rows])
        return np.array(np.load(self.folder / f"{name}.npy", mmap_mode="r")[rows])


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Unlike `tempfile`'s, it is open to whoever may use `parent`, as workers have to."""
    folder = parent.absolute() / f".nearfield-{secrets.token_hex(8)}"
    try:
        folder.mkdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(parent)) from error
    try:
        yield folder
    finally:
        # Under another name, tasks that still run can add nothing to it, nor finish an output.
        doomed = folder.with_suffix(".old")
        os.rename(folder, doomed)
        shutil.rmtree(doomed, ignore_errors=True)
