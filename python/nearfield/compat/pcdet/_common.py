"""What the modules share. A box is (x, y, z, dx, dy, dz, heading), with z at its centre."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

from nearfield.compat._errors import raising
from nearfield.compat._stacked import splits_of

P = ParamSpec("P")
R = TypeVar("R")

#: How far beyond its sides a box still holds a point.
MARGIN = 1e-5


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Like an extension's function, it is not seen by autograd, and raises RuntimeError."""
    return torch.no_grad()(raising(RuntimeError)(function))


def fill(out: torch.Tensor, values: torch.Tensor) -> None:
    out.copy_(values.reshape(out.shape))


def splits_from(sizes: torch.Tensor) -> torch.Tensor:
    return splits_of(sizes.cumsum(0), sizes)


def both_splits(sizes: torch.Tensor, query_sizes: torch.Tensor) -> dict[str, Any]:
    """For a native search."""
    return {"point_splits": splits_from(sizes), "query_splits": splits_from(query_sizes)}


def solid(boxes: torch.Tensor, margin: float = 0) -> torch.Tensor:
    """The native boxes."""
    _require_boxes(boxes)
    native = boxes.clone()
    native[..., 2] -= boxes[..., 5] / 2
    if margin:
        native[..., 3:5] += 2 * margin
    return native


def flat(boxes: torch.Tensor) -> torch.Tensor:
    _require_boxes(boxes)
    return torch.cat([boxes[..., :2], boxes[..., 3:5], boxes[..., 6:]], -1)


def _require_boxes(boxes: torch.Tensor) -> None:
    if boxes.ndim < 2 or boxes.shape[-1] != 7:
        raise ValueError(f"boxes must have 7 numbers each, got shape {tuple(boxes.shape)}")
