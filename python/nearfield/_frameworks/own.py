"""`nf.Tensor`: default streams and nearfield's allocator."""

from typing import Any

from nearfield._runtime import _core
from nearfield._runtime.arrays import Framework, Place, default_place, share


class Own(Framework):
    takes_results = True

    def place(self, array: _core.Tensor) -> Place:
        return default_place(array.device)

    def take(self, array: _core.Tensor, place: Place) -> _core.Tensor:
        return share(array, place.stream) if place.stream else array

    def outlasts_work(self, array: _core.Tensor, place: Place) -> bool:
        return True  # A loan to another stream ends with a wait.

    def give(self, result: Any, like: Any, place: Place) -> Any:
        return result

    def end_write(self, array: Any, written: Any, place: Place) -> None:
        """The work is on the stream that the array's user works on."""


FRAMEWORK = Own()
