"""NumPy arrays."""

from typing import Any

import numpy as np

from nearfield import _core
from nearfield._frameworks.base import Framework, Place, default_place


class NumPy(Framework):
    def place(self, array: Any) -> Place:
        return default_place("cpu")

    def take(self, array: np.ndarray[Any, Any], place: Place) -> _core.Tensor:
        # Fields of packed records and big-endian files, which DLPack cannot describe.
        if not (array.flags.aligned and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="))
        return _core.from_capsule(array.__dlpack__(max_version=(1, 0)))

    def give(self, result: _core.Tensor, like: Any, place: Place) -> Any:
        return result.numpy()


FRAMEWORK = NumPy()
