"""The points in boxes, and the pooling of Part-A2."""

from typing import Any

import torch

import nearfield as nf
from nearfield.compat._errors import require_rank
from nearfield.compat.pcdet._common import MARGIN, compiled, fill, solid

__all__ = ["backward", "forward", "points_in_boxes_cpu", "points_in_boxes_gpu"]

_CPU_MARGIN = 1e-2


@compiled
def points_in_boxes_gpu(boxes: torch.Tensor, points: torch.Tensor, out: torch.Tensor) -> None:
    """The lowest box that holds each point. The other entries stay."""
    found = nf.containing_box(points, solid(boxes, MARGIN))
    fill(out, found.where(found >= 0, out))


@compiled
def points_in_boxes_cpu(boxes: torch.Tensor, points: torch.Tensor, out: torch.Tensor) -> None:
    """[T, N]: whether each box holds each point."""
    require_rank("points_in_boxes_cpu", 2, points=points)
    indices, rows, _ = nf.box_cells(points, solid(boxes), margin=_CPU_MARGIN)
    out.view(len(boxes), len(points)).zero_()[rows, indices] = 1


def _is_maximum(method: int) -> bool:
    if method not in (0, 1):
        raise ValueError(f"the method must be 0 for a maximum or 1 for a mean, got {method}")
    return method == 0


@compiled
def forward(
    rois: torch.Tensor,
    points: torch.Tensor,
    features: torch.Tensor,
    argmax: torch.Tensor,
    lists: torch.Tensor,
    pooled: torch.Tensor,
    method: int,
) -> None:
    """Each cell's list gets its count and then its first points, which alone are pooled."""
    require_rank("forward", 2, points=points, features=features)
    indices, cells, _ = nf.box_cells(points, solid(rois), lists.shape[1:4], margin=MARGIN)
    rows = lists.view(-1, lists.shape[4])
    segments: dict[str, Any] = {"num_segments": len(rows), "check": False}
    slots = nf.segment_ranks(cells, **segments) + 1
    kept = (slots < rows.shape[1]).nonzero()[:, 0]
    indices, cells, slots = indices[kept].int(), cells[kept], slots[kept]
    rows[cells, slots] = indices
    rows[:, 0] = nf.segment_reduce(slots, "max", ids=cells, **segments)
    members = nf.gather(features, indices)
    if _is_maximum(method):
        best, places = nf.segment_reduce(
            members, "max", ids=cells, skip_nan=True, return_positions=True, **segments
        )
        fill(pooled, best)
        fill(argmax, nf.gather(indices, places, fill=-1, check=False))
    else:
        fill(pooled, nf.segment_reduce(members, "mean", ids=cells, **segments))


@compiled
def backward(
    lists: torch.Tensor,
    argmax: torch.Tensor,
    grad_out: torch.Tensor,
    grad_in: torch.Tensor,
    method: int,
) -> None:
    channels = grad_in.shape[1]
    if _is_maximum(method):
        places = (argmax.view(-1) >= 0).nonzero()[:, 0]
        ids = argmax.view(-1)[places].long() * channels + places % channels
        sums = nf.segment_reduce(
            grad_out.reshape(-1)[places], ids=ids, num_segments=grad_in.numel()
        )
    else:
        rows = lists.view(-1, lists.shape[4])
        cells = torch.repeat_interleave(rows[:, 0].long())
        slots = nf.segment_ranks(cells, num_segments=len(rows), is_sorted=True, check=False) + 1
        shares = grad_out.reshape(len(rows), channels)[cells] / rows[cells, :1]
        sums = nf.segment_reduce(shares, ids=rows[cells, slots], num_segments=len(grad_in))
    grad_in += sums.view_as(grad_in)
