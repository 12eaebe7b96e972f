"""Files that are written whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(
    path: Path, folder: Path | None = None, *, overwrite: bool = True
) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends well, and else disappears.

    Until then it lies in `folder`, which has to be on the same file system, or beside `path`.
    Without `overwrite`, whatever has that name by then stays, and this is a FileExistsError.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    unfinished = (folder or path.parent) / f".nearfield-{secrets.token_hex(8)}.part"
    try:
        with unfinished.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            unfinished.replace(path)
        else:
            _claim(unfinished, path)
    except OSError as error:
        is_ours = error.filename in (None, str(unfinished))
        name = str(path) if is_ours else error.filename
        raise OSError(error.errno, error.strerror or str(error), name) from error
    finally:
        unfinished.unlink(missing_ok=True)


def _claim(finished: Path, path: Path) -> None:
    """Unlike a rename, a link fails if the name is taken."""
    try:
        os.link(finished, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        path.touch(exist_ok=False)  # The file system has no links, as on a memory card.
        finished.replace(path)


def is_same_file(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)
