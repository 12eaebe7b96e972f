"""Puts the compatibility modules under the originals' import names."""

import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from nearfield.compat._hooks import before_import
from nearfield.compat._install_open3d import install_open3d
from nearfield.compat._stand_ins import OURS, StandIn, find, module, original, provide


def install(*names: str) -> None:
    """Stand in for these libraries, under their own import names.

    They are "spconv", "torch_scatter", "torch_cluster", "pointops", "pcdet" (OpenPCDet's compiled
    modules), "open3d", "pytorch3d", "pointnet2_ops" and "simple_knn". Call it before the code that
    imports them. Where the original is installed too, the rest of it keeps working, except that
    "spconv" is replaced whole. "torch_cluster" also serves PyG, from 2.8 on as well.
    """
    if not names or not all(isinstance(name, str) and name in LIBRARIES for name in names):
        raise ValueError(f"install: names must be some of {list(LIBRARIES)}, got {list(names)}")
    for name in names:
        LIBRARIES[name].install()


class Library(NamedTuple):
    install: Callable[[], None]
    # `nearfield run` calls `install` when the first of these modules is imported.
    entrances: Collection[str]


def supplying(table: Mapping[str, str], unless_present: Collection[str] = ()) -> Library:
    """A library whose modules are those of `compat` that the table names, made on first import.

    A package comes before its submodules. Packages that the table leaves out are the user's, and
    so are the modules in `unless_present` that have a file.
    """
    roots = [name for name in table if name.rpartition(".")[0] not in table]

    def make(root: str) -> None:
        for name, source in table.items():
            if f"{name}.".startswith(f"{root}.") and not (name in unless_present and find(name)):
                importlib.import_module(OURS + source)  # A failure must leave no empty module.
                provide(module(name), source)

    def install() -> None:
        for root in roots:
            before_import(root, partial(make, root))

    return Library(install, roots)


def _homes(package: str, *submodules: str) -> dict[str, str]:
    """For a package that we name alike, and those of its submodules that only define its names."""
    return dict.fromkeys([package, *(f"{package}.{name}" for name in submodules)], package)


def _torch_cluster() -> None:
    from nearfield.compat import _pyg, torch_cluster

    top = provide(original("torch_cluster"), "torch_cluster")
    for name in ("graclus_cluster", "random_walk"):
        vars(top).setdefault(name, getattr(torch_cluster, name))
    for part in ("fps", "grid", "knn", "nearest", "radius"):
        names = [name for name in torch_cluster.__all__ if name.startswith(part)]
        provide(module(f"torch_cluster.{part}"), "torch_cluster", *names)
    _pyg.serve()


def _pytorch3d() -> None:
    if isinstance(top := original("pytorch3d"), StandIn):
        provide(top, "pytorch3d", "__version__")
    parts: dict[str, dict[str, tuple[str, ...]]] = {
        "ops": {
            "knn": ("knn_gather", "knn_points", "_KNN"),
            "ball_query": ("ball_query",),
            "sample_farthest_points": ("sample_farthest_points",),
        },
        "loss": {"chamfer": ("chamfer_distance",)},
    }
    for part, homes in parts.items():
        package = original(f"pytorch3d.{part}")
        for home, names in homes.items():
            provide(original(f"pytorch3d.{part}.{home}"), f"pytorch3d.{part}", *names)
        provide(package, f"pytorch3d.{part}")


def _pointnet2() -> None:
    # The original would start to compile itself.
    module("pointnet2_ops")
    for part in ("pointnet2_utils", "pointnet2_modules"):
        provide(module(f"pointnet2_ops.{part}"), f"pointnet2.{part}")


def _spconv() -> None:
    # The original's layers could not take our tensors, so none of its modules may remain.
    for part in ("pytorch", "utils"):
        importlib.import_module(f"{OURS}spconv.{part}")
    for name, ours in list(sys.modules.items()):
        if name.startswith(f"{OURS}spconv"):
            sys.modules[name.removeprefix(OURS)] = ours
    module("cumm")
    if isinstance(tensorview := module("cumm.tensorview"), StandIn):
        provide(tensorview, "spconv.tensorview")


LIBRARIES = {
    "open3d": Library(install_open3d, ["open3d"]),
    "torch_cluster": Library(_torch_cluster, ["torch_cluster", "torch_geometric.typing"]),
    "pytorch3d": Library(_pytorch3d, ["pytorch3d"]),
    "pointnet2_ops": Library(_pointnet2, ["pointnet2_ops"]),
    "spconv": Library(_spconv, ["spconv", "cumm"]),
    "torch_scatter": supplying(
        {
            **_homes("torch_scatter", "scatter", "segment_coo", "segment_csr"),
            **_homes("torch_scatter.composite", "softmax", "logsumexp", "std"),
            **_homes("torch_scatter.utils"),
        }
    ),
    "pointops": supplying(_homes("pointops", "functions")),
    "simple_knn": supplying({"simple_knn": "simple_knn", "simple_knn._C": "simple_knn"}),
    "pcdet": supplying(
        {
            "pcdet.version": "pcdet",
            "pcdet.ops.bev_pool.bev_pool_ext": "pcdet.bev_pool",
            **{
                f"pcdet.ops.{package}{name}.{name}_cuda": f"pcdet.{name}"
                for package, names in {
                    "": ("ingroup_inds", "iou3d_nms", "roiaware_pool3d", "roipoint_pool3d"),
                    "pointnet2.": ("pointnet2_batch", "pointnet2_stack"),
                }.items()
                for name in names
            },
        },
        unless_present=["pcdet.version"],
    ),
}
