"""The derivatives of pair vectors and distances under PyTorch."""

import copy
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._grouping import pair_vectors
from nearfield._grouping_autograd import spread
from nearfield._pairs import PairList


def differentiable_pair_vectors(
    points: Array, queries: Array, box: Any, found: PairList, query_splits: _core.Tensor | None
) -> Any:
    layout = _layout_of(found)
    layout._query_splits = query_splits
    return _Vectors.apply(*_as_tensors(points, queries, box), layout)


def attach_distances(
    found: PairList, points: Array, queries: Array, box: Any, metric: str, squared: bool
) -> None:
    """Make the distances differentiable. That costs nothing until a gradient is asked for."""
    inputs = _as_tensors(points, queries, box)
    kind = "squared" if metric == "l2" and squared else metric
    found._distances = _Distances.apply(*inputs, _layout_of(found), kind, [found._distances])


def attach_copy(points: torch.Tensor, own: torch.Tensor) -> Any:
    """Make a copy of the points pass its gradient on to them."""
    return _Copy.apply(points, [own])


def _layout_of(found: PairList) -> PairList:
    """Without the distances, whose graph would otherwise hold on to itself."""
    layout = copy.copy(found)
    layout._distances = None
    return layout


def _as_tensors(points: Array, queries: Array, box: Any) -> tuple[Any, ...]:
    points, queries = (
        x if isinstance(x, torch.Tensor) else from_dlpack(x) for x in (points, queries)
    )
    if box is not None and not isinstance(box, torch.Tensor):
        box = torch.tensor(Call("pair_vectors", "points", points).box(box).numpy())
    return points, queries, box


def _save(ctx: Any, layout: PairList, *tensors: torch.Tensor | None) -> None:
    ctx.layout = layout
    # Saving the indices makes PyTorch notice if they change before the backward pass.
    ctx.save_for_backward(
        layout._indices if isinstance(layout._indices, torch.Tensor) else None, *tensors
    )


def _pull_back(ctx: Any, inputs: list[Any], gradient: torch.Tensor) -> list[Any]:
    """The gradients of points, queries and box, given that of the vectors."""
    points, queries, box = inputs
    call = Call("pair_vectors", "points", points)
    pairs = ctx.layout._pairs(call)
    indices = from_dlpack(pairs.indices).long()
    rows = _core.query_indices(call.context, pairs.indices, pairs.splits).long()
    used = (indices >= 0) & (indices < points.shape[-2]) & (rows >= 0)
    clouds = torch.zeros_like(rows)
    if points.ndim == 3:
        clouds = rows // max(queries.shape[1], 1)
        indices = indices + clouds * points.shape[1]
    elif box is not None and box.ndim == 3 and ctx.layout._query_splits is not None:
        ends = from_dlpack(ctx.layout._query_splits)[1:-1].contiguous()
        clouds = torch.searchsorted(ends.long(), rows, right=True)
    dim = points.shape[-1]
    gradient = gradient.reshape(-1, dim)

    def add_up(values: torch.Tensor, targets: torch.Tensor, shape: torch.Size) -> Any:
        flat = (shape.numel() // values.shape[1], values.shape[1])
        return spread(values, targets.where(used, -1), None, flat).reshape(shape)

    for_points, for_queries, for_box = ctx.needs_input_grad[:3]
    gradients = [
        add_up(gradient, indices, points.shape) if for_points else None,
        -add_up(gradient, rows, queries.shape) if for_queries else None,
        None,
    ]
    if for_box:
        shifts = from_dlpack(pairs.shifts)
        terms = shifts * gradient if box.ndim == 1 else shifts[:, :, None] * gradient[:, None]
        boxes = clouds if box.ndim == 3 else torch.zeros_like(rows)
        gradients[2] = add_up(terms.flatten(1), boxes, box.shape).to(box.device)
    return gradients


class _Vectors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Any, queries: Any, box: Any, layout: Any) -> Any:
        _save(ctx, layout, points, queries, box)
        box = None if box is None else box.detach()
        # PyTorch refuses changes in place to a result that is a view.
        return pair_vectors(points.detach(), queries.detach(), layout, box=box).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        _, *inputs = ctx.saved_tensors
        return *_pull_back(ctx, inputs, gradients[0]), None


class _Distances(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, points: Any, queries: Any, box: Any, layout: Any, kind: str, found: list[Any]
    ) -> Any:
        _save(ctx, layout, points, queries, box, found[0] if kind == "l2" else None)
        ctx.kind = kind
        return found[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        _, *inputs, distances = ctx.saved_tensors
        vectors = pair_vectors(inputs[0], inputs[1], ctx.layout, box=inputs[2])
        if ctx.kind == "squared":
            slopes = 2 * vectors
        elif ctx.kind == "l2":
            # The length of a zero vector has no slope, and counts as flat.
            slopes = vectors / distances.where(distances > 0, torch.inf)[..., None]
        else:
            slopes = vectors.sign()
        if ctx.kind == "linf":
            axes = torch.arange(vectors.shape[-1], device=vectors.device)
            slopes = slopes * (axes == vectors.abs().argmax(-1, keepdim=True))
        return *_pull_back(ctx, inputs, slopes * gradients[0][..., None]), None, None, None


class _Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: torch.Tensor, own: list[torch.Tensor]) -> torch.Tensor:
        return own[0].detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0], None
