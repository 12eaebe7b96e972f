"""The pooling of PointRCNN."""

import torch

import nearfield as nf
from nearfield.compat._errors import require_rank
from nearfield.compat.pcdet._common import MARGIN, compiled, fill, solid

__all__ = ["forward"]


@compiled
def forward(
    points: torch.Tensor,
    boxes: torch.Tensor,
    features: torch.Tensor,
    pooled: torch.Tensor,
    empty: torch.Tensor,
) -> None:
    """Each box's first points and their features, repeated. An empty box only sets its flag."""
    require_rank("forward", 3, points=points)
    rows, counts = nf.roi_pool(
        points, torch.cat([points, features], 2), solid(boxes, MARGIN), pooled.shape[2]
    )
    fill(pooled, rows.where(counts[..., None, None] > 0, pooled))
    empty.masked_fill_(counts == 0, 1)
