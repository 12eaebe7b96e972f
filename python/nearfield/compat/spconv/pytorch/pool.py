"""`spconv.pytorch.pool`."""

from typing import Any

import torch

import nearfield as nf
from nearfield.compat.spconv.pytorch._window import WindowLayer
from nearfield.compat.spconv.pytorch.core import SparseConvTensor
from nearfield.compat.spconv.pytorch.functional import sum_by_group
from nearfield.compat.spconv.pytorch.modules import SparseModule
from nearfield.torch._dense import rows_on_grid


class _Pool(WindowLayer):
    _AXES: int

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        indice_key: Any = None,
        algo: Any = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = (
            self._AXES,
            kernel_size,
            kernel_size if stride is None else stride,
            padding,
            dilation,
        )
        super().__init__(
            *window,
            indice_key=indice_key,
            algo=algo,
            record_voxel_count=record_voxel_count,
            name=name,
        )

    def extra_repr(self) -> str:
        return self._window_repr()

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_axes(input)
        kernel_map, out = self._generated(input)
        return out.replace_feature(self._pool(input.features, kernel_map))

    def _pool(self, features: torch.Tensor, kernel_map: nf.KernelMap) -> Any:
        raise NotImplementedError


class SparseMaxPool(_Pool):
    """The maximum starts from 0, and every input that equals it gets the whole gradient."""

    def _pool(self, features: torch.Tensor, kernel_map: nf.KernelMap) -> Any:
        largest = nf.kernel_pool(features, kernel_map, ties="all")
        return torch.where(largest < 0, 0, largest)


class SparseAvgPool(_Pool):
    def _pool(self, features: torch.Tensor, kernel_map: nf.KernelMap) -> Any:
        return nf.kernel_pool(features, kernel_map, reduce="mean")


class SparseMaxPool1d(SparseMaxPool):
    _AXES = 1


class SparseMaxPool2d(SparseMaxPool):
    _AXES = 2


class SparseMaxPool3d(SparseMaxPool):
    _AXES = 3


class SparseMaxPool4d(SparseMaxPool):
    _AXES = 4


class SparseAvgPool1d(SparseAvgPool):
    _AXES = 1


class SparseAvgPool2d(SparseAvgPool):
    _AXES = 2


class SparseAvgPool3d(SparseAvgPool):
    _AXES = 3


def _rows_and_items(x: SparseConvTensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The features and batch indices of the rows that are not padding."""
    real = rows_on_grid(x.indices, **x._grid(), check=True)
    return x.features[real], x.indices[real, 0].long()


class SparseGlobalMaxPool(SparseModule):
    """[B, C], with zeros for an empty batch item."""

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        rows, items = _rows_and_items(input)
        # From zeros, PyTorch would share the gradient of a maximum of 0 with the initial value.
        out = rows.new_full((int(input.batch_size), rows.shape[1]), -torch.inf)
        out = out.scatter_reduce(0, items[:, None].expand_as(rows), rows, "amax")
        return torch.where(items.bincount(minlength=len(out))[:, None] > 0, out, 0)


class SparseGlobalAvgPool(SparseModule):
    """[B, C], with zeros for an empty batch item."""

    def forward(self, input: SparseConvTensor) -> torch.Tensor:
        rows, items = _rows_and_items(input)
        wide = rows.to(torch.promote_types(rows.dtype, torch.float32))
        sums, counts = sum_by_group(wide, items, int(input.batch_size))
        return (sums / counts.clamp(min=1)[:, None]).to(rows.dtype)
