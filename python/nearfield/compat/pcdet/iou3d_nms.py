"""Overlaps in the xy plane, with exact areas."""

import torch

import nearfield as nf
from nearfield.compat.pcdet._common import compiled, fill, flat

__all__ = [
    "boxes_aligned_iou_bev_cpu",
    "boxes_aligned_overlap_bev_gpu",
    "boxes_iou_bev_cpu",
    "boxes_iou_bev_gpu",
    "boxes_overlap_bev_gpu",
    "nms_gpu",
    "nms_normal_gpu",
    "paired_boxes_overlap_bev_gpu",
]


@compiled
def boxes_overlap_bev_gpu(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    fill(out, nf.box_iou(flat(a), flat(b), intersection=True))


@compiled
def boxes_iou_bev_gpu(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    fill(out, nf.box_iou(flat(a), flat(b)))


@compiled
def boxes_aligned_overlap_bev_gpu(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    fill(out, nf.box_iou(flat(a), flat(b), aligned=True, intersection=True))


@compiled
def boxes_aligned_iou_bev_cpu(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    fill(out, nf.box_iou(flat(a), flat(b), aligned=True))


boxes_iou_bev_cpu = boxes_iou_bev_gpu
paired_boxes_overlap_bev_gpu = boxes_aligned_overlap_bev_gpu


@compiled
def nms_gpu(boxes: torch.Tensor, keep: torch.Tensor, thresh: float) -> int:
    """The boxes come best first. The kept rows go to the start of `keep`, and this counts them."""
    kept = nf.nms(flat(boxes), boxes.new_zeros(len(boxes)), thresh)
    fill(keep[: len(kept)], kept)
    return len(kept)


@compiled
def nms_normal_gpu(boxes: torch.Tensor, keep: torch.Tensor, thresh: float) -> int:
    """With headings of 0."""
    return nms_gpu(torch.nn.functional.pad(boxes[:, :-1], (0, 1)), keep, thresh)
