"""For BEVFusion: each run of rows is summed at its first row's cell, which is (h, w, d, b)."""

import math

import torch

import nearfield as nf
from nearfield.compat.pcdet._common import compiled

__all__ = ["bev_pool_backward", "bev_pool_forward"]


def _places(
    cells: torch.Tensor, lengths: torch.Tensor, starts: torch.Tensor, shape: list[int]
) -> torch.Tensor:
    """For each row, its run's place in the grid, or -1 if it is in no run."""
    h, w, d, b = nf.gather(cells, starts).long().unbind(1)
    places = torch.zeros_like(h)
    for index, size in zip((b, d, h, w), shape, strict=True):
        if ((index < 0) | (index >= size)).any():
            raise IndexError(f"bev_pool: a cell is outside the grid of shape {tuple(shape)}")
        places = places * size + index
    # Between each two runs is a segment of no run.
    splits = torch.cat([starts.new_zeros(1), torch.stack([starts, starts + lengths], 1).flatten()])
    values = torch.stack([torch.zeros_like(places), places + 1], 1).flatten()
    return nf.segment_expand(values, splits=splits, num_rows=len(cells)) - 1  # type: ignore[no-any-return]


@compiled
def bev_pool_forward(
    x: torch.Tensor,
    cells: torch.Tensor,
    lengths: torch.Tensor,
    starts: torch.Tensor,
    B: int,
    D: int,
    H: int,
    W: int,
) -> torch.Tensor:
    """[B, D, H, W, C]"""
    shape = [int(size) for size in (B, D, H, W)]
    places = _places(cells, lengths, starts, shape)
    sums = nf.segment_reduce(x, ids=places, num_segments=math.prod(shape), check=False)
    return sums.view(*shape, x.shape[1]).detach()  # type: ignore[no-any-return]


@compiled
def bev_pool_backward(
    grad_out: torch.Tensor,
    cells: torch.Tensor,
    lengths: torch.Tensor,
    starts: torch.Tensor,
    B: int,
    D: int,
    H: int,
    W: int,
) -> torch.Tensor:
    """[N, C]"""
    places = _places(cells, lengths, starts, [int(size) for size in (B, D, H, W)])
    return nf.gather(grad_out.flatten(0, 3), places)  # type: ignore[no-any-return]
