"""From 2.8 on, PyG calls `torch.ops.pyg` in place of torch_cluster, if its flags allow."""

import functools
import importlib
from typing import Any

import torch

from nearfield.compat import _clusters
from nearfield.compat._hooks import before_import
from nearfield.compat._originals import load

_FLAGS = "torch_geometric.typing"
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
    load("pyg_lib")
    for name, arguments in _ARGUMENTS.items():
        if not hasattr(torch.ops.pyg, name):
            torch.library.define(f"pyg::{name}", f"({arguments}) -> Tensor")
            kernel = _fps if name == "fps" else getattr(_clusters, name)
            torch.library.impl(f"pyg::{name}", "default", kernel)
            torch.library.register_fake(f"pyg::{name}", functools.partial(_fake, name))
    # PyG looks for other libraries as it loads, so it must not load before they are installed.
    before_import(_FLAGS, _set_flags)


def _set_flags() -> None:
    """WITH_PYG_LIB stays as it is: it guards only ops on graphs, which nearfield lacks."""
    vars(importlib.import_module(_FLAGS)).update({f"WITH_{op.upper()}": True for op in _ARGUMENTS})


def _fps(
    src: torch.Tensor, ptr: torch.Tensor, ratio: float = 0.5, random_start: bool = True
) -> torch.Tensor:
    if not 0 < ratio <= 1:
        raise RuntimeError(f"fps: ratio must be above 0 and at most 1, got {ratio}")
    return _clusters.fps(src, ptr, ratio, random_start, count_dtype=torch.float32)


def _fake(name: str, points: torch.Tensor, *others: Any, **keywords: Any) -> torch.Tensor:
    per_point = name in ("nearest", "grid_cluster")
    size = points.shape[0] if per_point else torch.library.get_ctx().new_dynamic_size()
    return points.new_empty((2, size) if name in ("knn", "radius") else (size,), dtype=torch.int64)
