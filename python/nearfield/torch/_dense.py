"""Voxels on their whole grid."""

import math
from collections.abc import Sequence

import torch

import nearfield as nf


def to_dense(
    features: torch.Tensor,
    coordinates: torch.Tensor,
    shape: Sequence[int],
    batch_size: int,
    *,
    check: bool,
) -> torch.Tensor:
    """[B, *shape, C], with zeros at empty sites, and the lowest of several rows on one site."""
    distinct = nf.strided_map(
        coordinates,
        kernel_size=1,
        stride=1,
        shape=shape,
        batch_size=batch_size,
        capacity=coordinates.shape[0],
        forward_only=not torch.is_grad_enabled(),
        check=check,
    )
    rows, sites = nf.kernel_pool(features, distinct, reduce="mean"), distinct._coordinates
    assert sites is not None
    cells = sites[:, 0].long()
    for axis, size in enumerate(shape):
        cells = cells * size + sites[:, 1 + axis]
    total = batch_size * math.prod(shape)
    grid = rows.new_zeros(total + 1, rows.shape[1])
    grid[torch.where(sites[:, 0] < 0, total, cells)] = rows  # Padding goes to a spare row.
    return grid[:total].view(batch_size, *shape, rows.shape[1])
