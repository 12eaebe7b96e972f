"""Softmaxes, log-sum-exp and standard deviation, with the arguments of `scatter`."""

import math

import torch

import nearfield as nf
from nearfield.compat._errors import raising
from nearfield.compat._scripting import scriptable
from nearfield.compat.torch_scatter._functions import Out, widened
from nearfield.compat.torch_scatter._groups import ByIndex, Groups

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "scatter_std"]


def _require_reals(op: str, src: torch.Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{op}: src must be floating-point, got {src.dtype}")


def _shows(eps: float, src: torch.Tensor) -> bool:
    """It is added to a sum of at least 1."""
    return eps > torch.finfo(src.dtype).eps / 4


def _softmax(groups: Groups, src: torch.Tensor, log: bool) -> torch.Tensor:
    return groups.restored(
        nf.segment_softmax(groups.rows(src), log=log, **groups.segments), groups.length
    )


@raising(RuntimeError)
def _normalised(
    op: str, src: torch.Tensor, index: torch.Tensor, dim: int, size: int | None, eps: float | None
) -> torch.Tensor:
    """With `eps`, the logarithm."""
    groups = ByIndex(op, src.shape, index, dim, size)
    found = _softmax(groups, src, log=eps is not None)
    if eps is None or not _shows(eps, src):
        return found
    return found - groups.expand((eps * groups.reduce(found, "max").exp()).log1p())


@scriptable("torch_scatter")
def scatter_softmax(
    src: torch.Tensor, index: torch.Tensor, dim: int = -1, dim_size: int | None = None
) -> torch.Tensor:
    _require_reals("scatter_softmax", src)
    return _normalised("scatter_softmax", src, index, dim, dim_size, None)


@scriptable("torch_scatter")
def scatter_log_softmax(
    src: torch.Tensor,
    index: torch.Tensor,
    dim: int = -1,
    eps: float = 1e-12,
    dim_size: int | None = None,
) -> torch.Tensor:
    _require_reals("scatter_log_softmax", src)
    return _normalised("scatter_log_softmax", src, index, dim, dim_size, eps)


@raising(RuntimeError)
def _logsumexp(
    src: torch.Tensor, index: torch.Tensor, dim: int, out: Out, size: int | None, eps: float
) -> torch.Tensor:
    groups = ByIndex(
        "scatter_logsumexp", src.shape, index, dim, size if out is None else out.shape[dim]
    )
    lowest = torch.finfo(src.dtype).min
    scores = src.nan_to_num(lowest)  # A group that is masked whole then has a gradient.
    found = groups.reduce(scores, "logsumexp")
    is_empty = found <= lowest
    found = found.masked_fill(is_empty, 0)
    if _shows(eps, src):
        found = found.logaddexp(groups.reduce(scores, "max") + math.log(eps)).masked_fill(
            is_empty, 0
        )
    if out is None:
        return found
    groups.require_shape(out, found)
    return out.copy_(out.where(is_empty, found.logaddexp(out.clone())))


@scriptable("torch_scatter")
def scatter_logsumexp(
    src: torch.Tensor,
    index: torch.Tensor,
    dim: int = -1,
    out: Out = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> torch.Tensor:
    """An empty group gives 0, or keeps what `out` holds."""
    _require_reals("scatter_logsumexp", src)
    return _logsumexp(src, index, dim, out, dim_size, eps)


@scriptable("torch_scatter")
@raising(RuntimeError)
def scatter_std(
    src: torch.Tensor,
    index: torch.Tensor,
    dim: int = -1,
    out: Out = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> torch.Tensor:
    """What `out` holds is added to the sum of squares."""
    groups = ByIndex(
        "scatter_std", src.shape, index, dim, dim_size if out is None else out.shape[dim]
    )
    reals = src if src.is_floating_point() else src.to(torch.get_default_dtype())
    wide = widened(reals)
    squares = groups.reduce((wide - groups.expand(groups.reduce(wide, "mean"))).square(), "sum")
    if out is not None:
        groups.require_shape(out, squares.to(reals.dtype))
        squares = squares + out
    divisors = (groups.counts() - int(unbiased)).clamp(min=1).to(wide.dtype) + 1e-6
    found = (squares / divisors).sqrt().to(reals.dtype)
    return found.clone() if out is None else out.copy_(found)
