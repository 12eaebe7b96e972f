"""`spconv.pytorch.core`: the sparse tensor."""

import math
from typing import Any, NamedTuple

import torch

import nearfield as nf
from nearfield.torch._dense import to_dense

__all__ = ["IndiceData", "SparseConvTensor"]


class IndiceData(NamedTuple):
    """What a layer stores under its `indice_key`."""

    kernel_map: nf.KernelMap
    indices: torch.Tensor
    out_indices: torch.Tensor
    spatial_shape: list[int]
    out_spatial_shape: list[int]
    ksize: list[int]
    dilation: list[int]
    is_subm: bool


def require(holds: bool, message: str) -> None:
    """spconv's checks are assertions. These also act under `python -O`."""
    if not holds:
        raise AssertionError(message)


class SparseConvTensor:
    """`features` is [N, C], and `indices` [N, 1 + D] int32 with the batch index first."""

    def __init__(
        self,
        features: torch.Tensor,
        indices: torch.Tensor,
        spatial_shape: Any,
        batch_size: int,
        grid: Any = None,
        voxel_num: Any = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: Any = None,
    ) -> None:
        sizes = spatial_shape.tolist() if hasattr(spatial_shape, "tolist") else spatial_shape
        self.spatial_shape = [int(size) for size in sizes]
        require(features.ndim == 2, "SparseConvTensor: features must have shape (N, C)")
        require(
            indices.ndim == 2 and indices.shape[1] == 1 + len(self.spatial_shape),
            "SparseConvTensor: indices must have a batch index and a column for each axis of "
            "spatial_shape",
        )
        require(indices.dtype == torch.int32, "SparseConvTensor: indices must be int32")
        require(batch_size > 0, "SparseConvTensor: batch_size must be at least 1")
        self._features, self.indices, self.batch_size = features, indices, batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid, self.voxel_num = grid, voxel_num
        self.benchmark, self.force_algo = benchmark, force_algo
        #: Indices that a layer has checked. A submanifold map, which is right on any grid, spares
        #: them another wait.
        self._checked: torch.Tensor | None = None

    @property
    def features(self) -> torch.Tensor:
        return self._features

    @features.setter
    def features(self, value: torch.Tensor) -> None:
        raise ValueError("SparseConvTensor: features cannot be assigned; use replace_feature")

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def replace_feature(self, feature: torch.Tensor) -> "SparseConvTensor":
        """A tensor that shares all else. Its `indices` may be assigned afterwards."""
        other = SparseConvTensor.__new__(SparseConvTensor)
        other._features, other.indices, other._checked = feature, self.indices, self._checked
        other.spatial_shape, other.batch_size = list(self.spatial_shape), self.batch_size
        other.indice_dict, other.grid, other.voxel_num = self.indice_dict, self.grid, self.voxel_num
        other.benchmark, other.force_algo = self.benchmark, self.force_algo
        return other

    def shadow_copy(self) -> "SparseConvTensor":
        return self.replace_feature(self._features)

    def select_by_index(self, valid_indices: torch.Tensor) -> "SparseConvTensor":
        other = self.replace_feature(self._features[valid_indices])
        other.indices, other.indice_dict = self.indices[valid_indices], {}
        return other

    def find_indice_pair(self, key: Any) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    @classmethod
    def from_dense(cls, x: torch.Tensor) -> "SparseConvTensor":
        """The sites of [B, *shape, C] with a channel that is not zero, sorted."""
        occupied = (x != 0).any(-1)
        return cls(x[occupied], occupied.nonzero().int(), x.shape[1:-1], x.shape[0])

    def dense(self, channels_first: bool = True) -> torch.Tensor:
        """[B, C, *shape] or [B, *shape, C]. Of several rows on one site it has the lowest."""
        grid = to_dense(self._features, self.indices, **self._grid(), check=True)
        return grid.movedim(-1, 1).contiguous() if channels_first else grid

    def _grid(self) -> dict[str, Any]:
        """As the ops take it. Clients assign arrays and tensors to these attributes too."""
        return {
            "shape": [int(size) for size in self.spatial_shape],
            "batch_size": int(self.batch_size),
        }

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self._features)

    def __add__(self, other: "SparseConvTensor | torch.Tensor") -> "SparseConvTensor":
        term = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self._features + term)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"
