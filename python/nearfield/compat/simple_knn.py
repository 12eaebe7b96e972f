"""The one function of Gaussian splatting's `simple_knn._C`."""

from typing import Any

import torch

import nearfield as nf
from nearfield.compat._errors import raising, require_columns

__all__ = ["distCUDA2"]


@raising(RuntimeError)
def distCUDA2(points: torch.Tensor) -> torch.Tensor:
    """[N]: the mean squared distance to the three nearest other rows.

    A missing one counts as the largest float32.
    """
    require_columns("distCUDA2", 2, 3, points=points)
    found: Any = nf.knn(points.detach().float(), k=3, squared=True, exclude_self=True)
    first, second, third = found.distances.clamp_(max=torch.finfo(torch.float32).max).unbind(1)
    return (first + second + third) / 3  # type: ignore[no-any-return]
