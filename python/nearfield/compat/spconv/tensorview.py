"""What the voxel generators need of `cumm.tensorview`."""

from typing import Any

import numpy as np

__all__ = ["Tensor", "from_numpy"]


class Tensor:
    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    def numpy(self) -> np.ndarray[Any, Any]:
        return self._array.copy()

    def numpy_view(self) -> np.ndarray[Any, Any]:
        return self._array


def from_numpy(array: np.ndarray[Any, Any]) -> Tensor:
    return Tensor(np.asarray(array))
