"""The file as lazrs gets to see it."""

import io
import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import laspy

from nearfield.io import _laz_threads


class Stream(io.RawIOBase):
    """A file that can end early, and that tells whether its last byte was needed."""

    def __init__(self, file: BinaryIO) -> None:
        self.has_ended = False
        self._end: float = math.inf
        self._file = file
        self._failure: OSError | None = None

    def end_at(self, end: int) -> None:
        self._end, self.has_ended = end, False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For calls into lazrs, which makes one vague error of a full disk and of Ctrl-C."""
        with _signals_held():
            try:
                yield
            finally:
                if self._failure is not None:
                    raise self._failure

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        left = max(self._end - self._file.tell(), 0)
        # The last byte comes alone, so that filling a buffer does not count as needing it.
        self.has_ended |= left == 1
        wanted = int(min(len(view), left - 1 if left > 1 else left))
        data = self._watched(self._file.read, wanted)
        view[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        return int(self._watched(self._file.write, data))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._watched(self._file.seek, offset, whence))

    def _watched(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except OSError as error:
            self._failure = self._failure or error
            raise


def backend(*, parallel: bool = True) -> laspy.LazBackend:
    if parallel and _laz_threads.are_allowed():
        return laspy.LazBackend.LazrsParallel
    return laspy.LazBackend.Lazrs


@contextmanager
def _signals_held() -> Iterator[None]:
    """Python's handlers run when the block ends. Other threads never run them anyway."""
    is_main = threading.current_thread() is threading.main_thread()
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for held in arrived:
            signal.raise_signal(held)
