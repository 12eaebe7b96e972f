"""NumPy arrays."""

from typing import Any

import numpy as np

from nearfield._runtime import _core
from nearfield._runtime.arrays import Framework, Place, default_place


def holds_records(array: np.ndarray[Any, Any]) -> bool:
    """Structured arrays, and strings, dates and long doubles, are all opaque to the library."""
    return array.dtype.kind not in "biufc" or array.dtype.char in "gG"


def _is_shareable(array: np.ndarray[Any, Any]) -> bool:
    """DLPack cannot describe fields of packed records, or the numbers in big-endian files."""
    if array.itemsize > 1 and any(stride % array.itemsize for stride in array.strides):
        return False
    return holds_records(array) or (array.flags.aligned and array.dtype.isnative)


def _shareable_copy(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.astype(array.dtype if holds_records(array) else array.dtype.newbyteorder("="))


def _hides_fields(array: np.ndarray[Any, Any]) -> bool:
    """Whether it is a view like `cloud[["x", "z"]]`, whose gaps hold the other fields."""
    fields = array.dtype.fields
    if fields is None or array.base is None or getattr(array.base, "dtype", None) == array.dtype:
        return False
    return sum(field[0].itemsize for field in fields.values()) < array.itemsize


class NumPy(Framework):
    takes_results = is_numpy = True

    def place(self, array: Any) -> Place:
        return default_place("cpu")

    def take(self, array: np.ndarray[Any, Any], place: Place) -> _core.Tensor:
        if (tensor := _core.from_numpy(array)) is not None:
            return tensor
        if not _is_shareable(array):
            array = _shareable_copy(array)
        if not holds_records(array):
            return _core.from_capsule(array.__dlpack__(max_version=(1, 0)))
        if array.dtype.hasobject:
            raise TypeError(f"dtype {array.dtype} holds references to objects")
        octets = np.asarray(array)[..., None].view(np.uint8)
        return _core.bytes_to_records(_core.from_capsule(octets.__dlpack__(max_version=(1, 0))))

    def needs_copy(self, array: np.ndarray[Any, Any]) -> bool:
        return not _is_shareable(array)

    def give(self, result: _core.Tensor, like: Any, place: Place) -> Any:
        return result.numpy()

    def begin_write(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        if not array.flags.writeable:
            raise ValueError("a read-only array")
        in_place = _is_shareable(array) and not _hides_fields(array)
        return array if in_place else _shareable_copy(array)

    def end_write(self, array: np.ndarray[Any, Any], written: Any, place: Place) -> None:
        if written is not array:
            array[...] = written


FRAMEWORK = NumPy()
