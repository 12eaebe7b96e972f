import torch

from nearfield.compat._scripting import scriptable

__all__ = ["broadcast"]


@scriptable("torch_scatter")
def broadcast(src: torch.Tensor, other: torch.Tensor, dim: int) -> torch.Tensor:
    """`src` expanded like `other`. One axis lies along `dim`, and more along the leading ones."""
    before = [1] * (dim if dim >= 0 else dim + other.ndim) if src.ndim == 1 else []
    after = [1] * (other.ndim - src.ndim - len(before))
    return src.reshape([*before, *src.shape, *after]).expand(other.shape)
