"""The little of `open3d.core` that Open3D-ML's models call, for where Open3D is not installed."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np

import nearfield as nf
from nearfield.compat._errors import raising, require_rank

__all__ = ["Tensor", "cuda", "nns", "sycl"]


class Tensor:
    """Carries a NumPy array."""

    def __init__(self, array: Any) -> None:
        self._array = np.asarray(array)

    @classmethod
    def from_numpy(cls, array: np.ndarray[Any, Any]) -> Self:
        return cls(array)

    def numpy(self) -> np.ndarray[Any, Any]:
        return self._array


class NearestNeighborSearch:
    def __init__(self, dataset_points: Tensor) -> None:
        self._points = dataset_points.numpy()

    def knn_index(self) -> bool:
        return True

    @raising(RuntimeError)
    def knn_search(self, query_points: Tensor, knn: int) -> tuple[Tensor, Tensor]:
        """The int64 indices and the squared distances, [M, min(knn, N)]."""
        require_rank("knn_search", 2, dataset_points=self._points)
        k = min(knn, max(len(self._points), 1))
        found = nf.knn(self._points, query_points.numpy(), k=k, squared=True)
        return Tensor(found.indices), Tensor(found.distances)


def _count_cuda_devices() -> int:
    return sum(name.startswith("cuda") for name in nf.devices())


nns = SimpleNamespace(NearestNeighborSearch=NearestNeighborSearch)
cuda = SimpleNamespace(
    device_count=_count_cuda_devices, is_available=lambda: _count_cuda_devices() > 0
)
sycl = SimpleNamespace(is_available=lambda: False)
