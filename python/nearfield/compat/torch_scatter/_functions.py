"""The reductions and gathers. `out` is written in place and returned."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from nearfield.compat._errors import raising
from nearfield.compat._scripting import scriptable
from nearfield.compat.torch_scatter._groups import ByIndex, ByPointers, Groups

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]

Out: TypeAlias = torch.Tensor | None

_SEGMENTED = ("sum", "add", "mean", "min", "max")
_NATIVE = {"add": "sum", "mul": "prod"}


def widened(src: torch.Tensor) -> torch.Tensor:
    """For sums that are not the last step."""
    return src.to(
        torch.promote_types(src.dtype, torch.float32 if src.is_floating_point() else torch.int64)
    )


def _written(groups: Groups, out: Out, found: torch.Tensor) -> torch.Tensor:
    if out is None:
        return found
    groups.require_shape(out, found)
    return out.copy_(found)


def _reduce(
    groups: Groups,
    src: torch.Tensor,
    reduce: str,
    out: Out,
    with_places: bool,
    rounding: str = "trunc",
) -> Any:
    """What `out` holds takes part. `rounding` is that of a mean of integers."""
    places = None
    if reduce in ("min", "max") and (with_places or out is not None):
        found, places = groups.extremes(src, reduce)
        if out is not None:
            groups.require_shape(out, found := found.to(src.dtype))
            beats = (found < out if reduce == "min" else found > out) & (places < groups.length)
            found, places = found.where(beats, out), places.where(beats, groups.length)
    elif reduce == "mean" and (
        out is not None or (rounding == "floor" and not src.is_floating_point())
    ):
        total = groups.reduce(widened(src), "sum")
        if out is not None:
            groups.require_shape(out, total.to(src.dtype))
            total = total + out
        mode = None if src.is_floating_point() else rounding
        found = total.div(groups.counts().clamp(min=1), rounding_mode=mode)
    else:
        found = groups.reduce(src, _NATIVE.get(reduce, reduce), skip_nan=reduce in ("min", "max"))
        if out is not None:
            groups.require_shape(out, found := found.to(src.dtype))
            return out.mul_(found) if reduce == "mul" else out.add_(found)
        if reduce == "mul" and src.numel() == 0:
            found = found * 0
    found = _written(groups, out, found.to(src.dtype))
    return (found, places) if with_places else found


@raising(RuntimeError)
def _scatter(
    src: torch.Tensor,
    index: torch.Tensor,
    dim: int,
    out: Out,
    size: int | None,
    reduce: str,
    with_places: bool,
) -> Any:
    groups = ByIndex("scatter", src.shape, index, dim, size if out is None else out.shape[dim])
    return _reduce(groups, src, reduce, out, with_places, "floor")


@raising(RuntimeError)
def _coo(
    src: torch.Tensor,
    index: torch.Tensor,
    out: Out,
    size: int | None,
    reduce: str,
    with_places: bool,
) -> Any:
    dim = index.ndim - 1
    size = size if out is None else out.shape[dim]
    groups = ByIndex("segment_coo", src.shape, index, dim, size, is_sorted=True)
    return _reduce(groups, src, reduce, out, with_places)


@raising(RuntimeError)
def _csr(src: torch.Tensor, indptr: torch.Tensor, out: Out, reduce: str, with_places: bool) -> Any:
    groups = ByPointers("segment_csr", src.shape, indptr, src.shape[indptr.ndim - 1])
    found = _reduce(groups, src, reduce, None, with_places)
    return (
        (_written(groups, out, found[0]), found[1]) if with_places else _written(groups, out, found)
    )


def _require_known(op: str, reduce: str, known: tuple[str, ...]) -> None:
    if reduce not in known:
        raise ValueError(f"{op}: reduce must be one of {', '.join(known)}, got {reduce!r}")


@scriptable("torch_scatter")
def scatter(
    src: torch.Tensor,
    index: torch.Tensor,
    dim: int = -1,
    out: Out = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> torch.Tensor:
    """Reduce the elements that have one index along `dim`, together with what `out` holds."""
    _require_known("scatter", reduce, (*_SEGMENTED, "mul"))
    return _scatter(src, index, dim, out, dim_size, reduce, False)  # type: ignore[no-any-return]


@scriptable("torch_scatter")
def segment_coo(
    src: torch.Tensor,
    index: torch.Tensor,
    out: Out = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> torch.Tensor:
    """As `scatter`, along the last axis of a sorted index."""
    _require_known("segment_coo", reduce, _SEGMENTED)
    return _coo(src, index, out, dim_size, reduce, False)  # type: ignore[no-any-return]


@scriptable("torch_scatter")
def segment_csr(
    src: torch.Tensor, indptr: torch.Tensor, out: Out = None, reduce: str = "sum"
) -> torch.Tensor:
    """Reduce the elements between each two pointers, along their last axis."""
    _require_known("segment_csr", reduce, _SEGMENTED)
    return _csr(src, indptr, out, reduce, False)  # type: ignore[no-any-return]


@scriptable("torch_scatter")
@raising(RuntimeError)
def gather_coo(src: torch.Tensor, index: torch.Tensor, out: Out = None) -> torch.Tensor:
    """`src[index]`, along the index's last axis."""
    dim = index.ndim - 1
    shape = *src.shape[:dim], index.shape[dim], *src.shape[dim + 1 :]
    groups = ByIndex("gather_coo", shape, index, dim, src.shape[dim])
    return _written(groups, out, groups.expand(src))


@scriptable("torch_scatter")
@raising(RuntimeError)
def gather_csr(src: torch.Tensor, indptr: torch.Tensor, out: Out = None) -> torch.Tensor:
    """Each element of `src`, repeated between its two pointers."""
    groups = ByPointers(
        "gather_csr", src.shape, indptr, None if out is None else out.shape[indptr.ndim - 1]
    )
    found = groups.expand(src)
    if out is not None:
        groups.require_shape(out, found)
        found = found.where(groups.expand(torch.ones_like(src, dtype=torch.bool)), out)
    return _written(groups, out, found)


def _family(reduce: str) -> list[Callable[..., Any]]:
    """The three functions that are named after it. Those of an extreme also give its places."""
    places = reduce in ("min", "max")

    def scattered(
        src: torch.Tensor,
        index: torch.Tensor,
        dim: int = -1,
        out: Out = None,
        dim_size: int | None = None,
    ) -> Any:
        return _scatter(src, index, dim, out, dim_size, reduce, places)

    def coo(
        src: torch.Tensor, index: torch.Tensor, out: Out = None, dim_size: int | None = None
    ) -> Any:
        return _coo(src, index, out, dim_size, reduce, places)

    def csr(src: torch.Tensor, indptr: torch.Tensor, out: Out = None) -> Any:
        return _csr(src, indptr, out, reduce, places)

    named: dict[str, Callable[..., Any]] = {f"scatter_{reduce}": scattered}
    if reduce in _SEGMENTED:
        named |= {f"segment_{reduce}_coo": coo, f"segment_{reduce}_csr": csr}
    for name, function in named.items():
        function.__name__ = function.__qualname__ = name
        function.__annotations__["return"] = (
            tuple[torch.Tensor, torch.Tensor] if places else torch.Tensor
        )
    return [scriptable("torch_scatter")(function) for function in named.values()]


scatter_sum, segment_sum_coo, segment_sum_csr = _family("sum")
scatter_add, segment_add_coo, segment_add_csr = _family("add")
scatter_mean, segment_mean_coo, segment_mean_csr = _family("mean")
scatter_min, segment_min_coo, segment_min_csr = _family("min")
scatter_max, segment_max_coo, segment_max_csr = _family("max")
(scatter_mul,) = _family("mul")
