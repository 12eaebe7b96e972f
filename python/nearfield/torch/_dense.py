"""Voxels on their whole grid."""

import math
from collections.abc import Sequence

import torch


def rows_on_grid(
    coordinates: torch.Tensor, shape: Sequence[int], batch_size: int, *, check: bool
) -> torch.Tensor:
    """A flag for each row. With `check`, only padding may be off the grid."""
    on_grid = (coordinates >= 0).all(1)
    for column, size in enumerate((batch_size, *shape)):
        on_grid &= coordinates[:, column] < size
    if check:
        allowed = (on_grid | (coordinates[:, 0] == -1)).all()
        if torch.compiler.is_compiling():
            torch._assert_async(allowed, "coordinates must be within shape and batch_size")
        elif not allowed:
            raise ValueError(
                f"coordinates must be from 0 to below shape {tuple(shape)} "
                f"and batch_size={batch_size}"
            )
    return on_grid


def to_dense(
    features: torch.Tensor,
    coordinates: torch.Tensor,
    shape: Sequence[int],
    batch_size: int,
    *,
    check: bool,
) -> torch.Tensor:
    """[B, *shape, C], with zeros at empty sites, and the lowest of several rows on one site."""
    cells, spare = coordinates[:, 0].long(), batch_size * math.prod(shape)
    for axis, size in enumerate(shape):
        cells = cells * size + coordinates[:, 1 + axis]
    cells = torch.where(rows_on_grid(coordinates, shape, batch_size, check=check), cells, spare)
    rows = torch.arange(cells.shape[0], device=cells.device)
    lowest = rows.new_zeros(spare + 1).scatter_reduce_(0, cells, rows, "amin", include_self=False)
    grid = features.new_zeros(spare + 1, features.shape[1])
    grid[torch.where(lowest[cells] == rows, cells, spare)] = features
    return grid[:spare].view(batch_size, *shape, features.shape[1])
