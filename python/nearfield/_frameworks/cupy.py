"""CuPy arrays: its current stream and its memory pool."""

import functools
import operator
from typing import Any

import cupy

from nearfield._runtime import _core
from nearfield._runtime.arrays import Allocator, Framework, Place, Sizes


@functools.lru_cache(maxsize=256)
def _place(index: int, stream: int) -> Place:
    def make(shape: Sizes, strides: Sizes, dtype: str) -> Any:
        with cupy.cuda.Device(index):
            return cupy.empty(shape, dtype)

    allocator = Allocator(
        make,
        address_of=operator.attrgetter("data.ptr"),
        means_full=lambda error: isinstance(error, cupy.cuda.memory.OutOfMemoryError),
    )
    name = f"cuda:{index}"
    return Place(_core.Context(name, stream, allocator), name, stream, FRAMEWORK)


class CuPy(Framework):
    takes_results = True

    def place(self, array: Any) -> Place:
        index = array.device.id
        return _place(index, cupy.cuda.get_current_stream(index).ptr)

    def take(self, array: Any, place: Place) -> _core.Tensor:
        with array.device:
            return super().take(array, place)

    def outlasts_work(self, array: Any, place: Place) -> bool:
        return self.place(array).stream == place.stream

    def give(self, result: Any, like: Any, place: Place) -> Any:
        return result

    def end_write(self, array: Any, written: Any, place: Place) -> None:
        """The work is on the stream that the array's user works on."""


FRAMEWORK = CuPy()
