"""For DSVT."""

import torch

import nearfield as nf
from nearfield.compat.pcdet._common import compiled, fill

__all__ = ["forward"]


@compiled
def forward(groups: torch.Tensor, out: torch.Tensor) -> None:
    """Numbers the members of each group from 0, in the order of their rows."""
    fill(out, nf.segment_ranks(groups))
