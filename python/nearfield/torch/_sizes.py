"""Checks of the sizes that layers and neighbourhoods take."""

import operator
from collections.abc import Sequence
from typing import Any


def count(owner: str, name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{owner}: {name} must be an integer, got {type(value).__name__}") from None
    if number < 1:
        raise ValueError(f"{owner}: {name} must be at least 1, got {number}")
    return number


def kernel_shape(owner: str, kernel_size: int | Sequence[int]) -> tuple[int, ...]:
    """As z, y, x."""
    sizes = list(kernel_size) if isinstance(kernel_size, Sequence) else [kernel_size] * 3
    if len(sizes) != 3:
        raise ValueError(f"{owner}: kernel_size must be one or three integers, got {kernel_size!r}")
    return tuple(count(owner, "kernel_size", size) for size in sizes)
