"""From 2.8 on, PyG calls `torch.ops.pyg` in place of torch_cluster, if its flags allow."""

import functools
from typing import Any

import torch

from nearfield.compat import _clusters
from nearfield.compat._originals import load

_SETS = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_ARGUMENTS = {
    "knn": f"{_SETS}, int k=1, bool cosine=False, int num_workers=1",
    "radius": f"{_SETS}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
    "bool ignore_same_index=False",
    "fps": "Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True",
    "nearest": _SETS,
    "grid_cluster": "Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None",
}


@functools.cache
def serve() -> None:
    """Ops that a real pyg-lib has are left to it."""
    flags = load("torch_geometric.typing")  # First, since that loads pyg-lib.
    for name, arguments in _ARGUMENTS.items():
        if not hasattr(torch.ops.pyg, name):
            torch.library.define(f"pyg::{name}", f"({arguments}) -> Tensor")
            torch.library.impl(f"pyg::{name}", "default", getattr(_clusters, name))
            torch.library.register_fake(f"pyg::{name}", functools.partial(_fake, name))
        if flags is not None:
            setattr(flags, f"WITH_{name.upper()}", True)


def _fake(name: str, points: torch.Tensor, *others: Any, **keywords: Any) -> torch.Tensor:
    per_point = name in ("nearest", "grid_cluster")
    size = points.shape[0] if per_point else torch.library.get_ctx().new_dynamic_size()
    return points.new_empty((2, size) if name in ("knn", "radius") else (size,), dtype=torch.int64)
