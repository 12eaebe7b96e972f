"""Checks of the sizes and points that layers and neighbourhoods take."""

import math
import operator
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import torch


def count(owner: str, name: str, value: Any, least: int = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{owner}: {name} must be an integer, got {type(value).__name__}") from None
    if number < least:
        raise ValueError(f"{owner}: {name} must be at least {least}, got {number}")
    return number


def three_counts(owner: str, name: str, value: int | Sequence[int]) -> tuple[int, ...]:
    """As z, y, x."""
    sizes = list(value) if isinstance(value, Sequence) else [value] * 3
    if len(sizes) != 3:
        raise ValueError(f"{owner}: {name} must be one or three integers, got {value!r}")
    return tuple(count(owner, name, size) for size in sizes)


def per_axis(owner: str, name: str, value: Any, axes: int, least: int = 1) -> tuple[int, ...]:
    sizes = list(value) if isinstance(value, Iterable) else [value] * axes
    if len(sizes) != axes:
        raise ValueError(f"{owner}: {name} must be one or {axes} integers, got {value!r}")
    return tuple(count(owner, name, size, least) for size in sizes)


def check_points(owner: str, points: torch.Tensor, centers: torch.Tensor | None) -> None:
    for name, given in (("points", points), ("centers", points if centers is None else centers)):
        if not isinstance(given, torch.Tensor):
            raise TypeError(f"{owner}: {name} must be a tensor, got {type(given).__name__}")
        if given.ndim not in (2, 3) or given.shape[-1] != 3:
            raise ValueError(
                f"{owner}: {name} must have shape (N, 3) or (B, N, 3), got {tuple(given.shape)}"
            )


def positive(owner: str, name: str, value: Any) -> float:
    if not (isinstance(value, Real) or (isinstance(value, torch.Tensor) and value.ndim == 0)):
        raise TypeError(f"{owner}: {name} must be a number, got {type(value).__name__}")
    if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
        raise NotImplementedError(f"{owner}: {name} requires a gradient, which no layer gives")
    if not 0 < (number := float(value)) < math.inf:
        raise ValueError(f"{owner}: {name} must be positive and finite, got {number}")
    return number
