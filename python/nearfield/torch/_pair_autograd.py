"""Makes pair vectors and distances differentiable, whatever kinds of array they come from."""

import copy
from typing import Any

import torch

from nearfield._call import Array, Call, Splits
from nearfield._pairs import PairList
from nearfield._primitives.pairs import DISTANCES, PAIR_VECTORS
from nearfield.torch._autograd import attach, differentiate


def differentiable_pair_vectors(
    call: Call, points: Array, queries: Array, box: Any, found: PairList, splits: Splits | None
) -> Any:
    layout = found._layout()
    for name in ("_indices", "_splits", "_shifts"):
        if getattr(layout, name) is not None:
            setattr(layout, name, call.own_kind("neighbors", getattr(layout, name)))
    if splits is not None and not isinstance(splits, torch.Tensor):
        splits = call.copy(call.splits("query_splits", splits))
    arguments = _as_tensors(call, points, queries, box)
    return differentiate(PAIR_VECTORS, arguments | {"neighbors": layout, "query_splits": splits})


def attach_distances(
    call: Call, found: PairList, points: Array, queries: Array, box: Any, metric: str, squared: bool
) -> None:
    """Make the distances differentiable. That costs nothing until a gradient is asked for."""
    arguments = _as_tensors(call, points, queries, box)
    arguments |= {"neighbors": found._layout(), "metric": metric, "squared": squared}
    found._distances = attach(DISTANCES, arguments, found._distances)


def attach_copy(points: torch.Tensor, own: torch.Tensor) -> Any:
    """Make a copy of the points pass its gradient on to them."""
    return _Copy.apply(points, [own])


def deep_copy(own: torch.Tensor, memo: dict[int, Any]) -> Any:
    """Of a tensor that may be a copy of a leaf. Its gradient goes to the deep copy of that leaf."""
    sources = [] if own.grad_fn is None else own.grad_fn.next_functions
    leaf = getattr(sources[0][0], "variable", None) if sources else None
    if leaf is None or own.grad_fn.name() not in ("CloneBackward0", "_CopyBackward"):  # type: ignore[union-attr]
        return copy.deepcopy(own, memo)  # PyTorch refuses the results of a computation.
    with torch.enable_grad():
        return attach_copy(copy.deepcopy(leaf, memo), own.detach())


def _as_tensors(call: Call, points: Array, queries: Array, box: Any) -> dict[str, Any]:
    points, queries = call.own_kind("points", points), call.own_kind("queries", queries)
    if box is not None and not isinstance(box, torch.Tensor):
        box = torch.tensor(call.box(box).numpy())
    return {"points": points, "queries": queries, "box": box}


class _Copy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: torch.Tensor, own: list[torch.Tensor]) -> torch.Tensor:
        return own[0].detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return gradients[0], None
