"""Open3D's spellings of options."""

from collections.abc import Mapping
from typing import Any, TypeVar

import torch

from nearfield._runtime.tracing import tracer_of

T = TypeVar("T")

# Open3D writes its default as PyTorch's number for the dtype.
INDEX_DTYPES = {torch.int32: "int32", torch.int64: "int64", 3: "int32", 4: "int64"}


def translated(op: str, name: str, given: Any, choices: Mapping[Any, T]) -> T:
    if given not in choices:
        raise ValueError(f"{op}: {name} must be one of {list(choices)}, got {given!r}")
    return choices[given]


def is_readable(tensor: torch.Tensor) -> bool:
    """Whether Python can have its elements without a wait. A traced tensor has none yet."""
    return tensor.is_cpu and not tracer_of(tensor)


def is_whole(splits: torch.Tensor | None, points: torch.Tensor) -> bool:
    """Whether the splits are known to describe one cloud, so that no device has to check them."""
    return splits is None or (
        splits.shape == (2,) and is_readable(splits) and splits.tolist() == [0, len(points)]
    )


def splits_for(splits: torch.Tensor | None, points: torch.Tensor) -> Any:
    return [0, points.shape[0]] if splits is None else splits.to(points.device)
