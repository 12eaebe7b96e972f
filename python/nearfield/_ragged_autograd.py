"""The derivatives of ragged sums, padding and voxel pooling under PyTorch.

In each, a value reaches at most one row of the result. So its gradient is a gather.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from nearfield._grouping import gather


def attach_sums(values: torch.Tensor, sums: torch.Tensor, splits: Any) -> Any:
    def pull_back(gradient: torch.Tensor, splits: torch.Tensor) -> Any:
        return _rows_of(gradient, _locate(splits, count)[0])

    count = len(values)
    return _Linear.apply(values, [sums], pull_back, from_dlpack(splits).clone())


def attach_dense(values: torch.Tensor, dense: torch.Tensor, splits: Any) -> Any:
    def pull_back(gradient: torch.Tensor, splits: torch.Tensor) -> Any:
        rows, columns = _locate(splits, count)
        places = (rows * width + columns).where((rows >= 0) & (columns < width), -1)
        return _rows_of(gradient.flatten(0, 1), places)

    count, width = len(values), dense.shape[1]
    return _Linear.apply(values, [dense], pull_back, from_dlpack(splits).clone())


def attach_pooled(
    values: torch.Tensor,
    pooled: torch.Tensor,
    point_voxels: torch.Tensor,
    splits: torch.Tensor,
    sources: torch.Tensor | None,
) -> Any:
    """`sources` names the point that each row, or each element, was taken from."""
    if sources is None:
        return _Linear.apply(values, [pooled], _from_means, point_voxels, splits)
    return _Linear.apply(values, [pooled], _from_sources, point_voxels, sources)


def _from_means(gradient: torch.Tensor, point_voxels: torch.Tensor, splits: torch.Tensor) -> Any:
    wide = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
    return _rows_of(wide / splits.diff()[:, None], point_voxels)


def _from_sources(gradient: torch.Tensor, point_voxels: torch.Tensor, sources: torch.Tensor) -> Any:
    points = torch.arange(len(point_voxels), device=gradient.device)
    chosen = _rows_of(sources[:, None] if sources.ndim == 1 else sources, point_voxels)
    return _rows_of(gradient, point_voxels).where(chosen == points[:, None], 0)


def _locate(splits: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The row of each value, which is out of range past the last, and its place in that row."""
    numbers = torch.arange(count, device=splits.device)
    rows = torch.searchsorted(splits.long().contiguous(), numbers, right=True) - 1
    return rows, numbers - splits[rows]


def _rows_of(table: torch.Tensor, rows: torch.Tensor) -> Any:
    """Zeros for those out of range."""
    flat = gather(table.reshape(len(table), table.shape[1:].numel()), rows, check=False)
    return flat.reshape(len(rows), *table.shape[1:])


class _Linear(torch.autograd.Function):
    """Gives a result that is already there the gradient `pull_back(gradient, *saved)`."""

    @staticmethod
    def forward(
        ctx: Any, values: Any, result: list[Any], pull_back: Callable[..., Any], *saved: Any
    ) -> Any:
        ctx.save_for_backward(*saved)
        ctx.pull_back = pull_back
        return result[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        saved = ctx.saved_tensors
        return ctx.pull_back(gradients[0], *saved), None, None, *(None for _ in saved)
