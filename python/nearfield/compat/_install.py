"""Puts the compatibility modules under the originals' import names."""

import importlib
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from nearfield.compat._originals import load


def install(*names: str) -> None:
    """Answer to "open3d", "torch_cluster", "pytorch3d", "pointnet2_ops" or "spconv".

    Call it before the code that imports them. Where the original is installed too, the rest of it
    keeps working, except that "spconv" is replaced whole.
    "torch_cluster" also serves PyG, from 2.8 on as well.
    """
    if not names or not all(isinstance(name, str) and name in _INSTALLERS for name in names):
        raise ValueError(f"install: names must be some of {list(_INSTALLERS)}, got {list(names)}")
    for name in names:
        _INSTALLERS[name]()


def _open3d() -> None:
    from nearfield.compat.open3d import core

    top = _original("open3d")
    if isinstance(top, _StandIn):
        _provide(_module("open3d.core"), "open3d.core")
        config = {"BUILD_PYTORCH_OPS": True, "BUILD_TENSORFLOW_OPS": False, "BUILD_GUI": False}
        vars(top)["_build_config"] = config
    else:
        # Open3D-ML only calls its GPU ops if this says that there is a GPU.
        top.core.cuda.device_count = core.cuda.device_count
    _original("open3d.ml")
    contrib = _provide(_original("open3d.ml.contrib"), "open3d.contrib")
    # The original refuses to load beside any version of PyTorch but one.
    vars(_module("open3d.ml.torch"))["contrib"] = sys.modules["open3d.ml.torch.contrib"] = contrib
    for part in ("ops", "layers", "classes"):
        _provide(_module(f"open3d.ml.torch.{part}"), f"open3d.{part}")


def _torch_cluster() -> None:
    from nearfield.compat import _pyg, torch_cluster

    module = _provide(_original("torch_cluster"), "torch_cluster")
    for name in ("__version__", "graclus_cluster", "random_walk"):
        vars(module).setdefault(name, getattr(torch_cluster, name))
    _pyg.serve()


def _pytorch3d() -> None:
    _original("pytorch3d")
    for part, home in (("ops", "knn"), ("loss", "chamfer")):
        _provide(_original(f"pytorch3d.{part}"), f"pytorch3d.{part}")
        _provide(_original(f"pytorch3d.{part}.{home}"), f"pytorch3d.{part}")


def _pointnet2() -> None:
    # The original would start to compile itself.
    _module("pointnet2_ops")
    for part in ("pointnet2_utils", "pointnet2_modules"):
        _provide(_module(f"pointnet2_ops.{part}"), f"pointnet2.{part}")


def _spconv() -> None:
    # The original's layers could not take our tensors, so none of its modules may remain.
    ours = "nearfield.compat.spconv"
    for part in ("pytorch", "utils"):
        importlib.import_module(f"{ours}.{part}")
    for name, module in list(sys.modules.items()):
        if name.startswith(ours):
            sys.modules[name.removeprefix("nearfield.compat.")] = module
    _module("cumm")
    if isinstance(tensorview := _module("cumm.tensorview"), _StandIn):
        _provide(tensorview, "spconv.tensorview")


_INSTALLERS: dict[str, Callable[[], None]] = {
    "open3d": _open3d,
    "torch_cluster": _torch_cluster,
    "pytorch3d": _pytorch3d,
    "pointnet2_ops": _pointnet2,
    "spconv": _spconv,
}


class _StandIn(ModuleType):
    """A package whose own code has not run. The original's other submodules still load from it."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and _find(f"{self.__name__}.{name}"):
            return importlib.import_module(f"{self.__name__}.{name}")
        raise AttributeError(f"nearfield does not provide {self.__name__}.{name}")


def _find(name: str) -> importlib.machinery.ModuleSpec | None:
    parent = name.rpartition(".")[0]
    path = sys.modules[parent].__path__ if parent else None
    return importlib.machinery.PathFinder.find_spec(name, path)


def _module(name: str) -> ModuleType:
    """What is imported under the name already, or else a stand-in."""
    if name not in sys.modules:
        found = _find(name)
        module = _StandIn(name)
        module.__path__ = list((found and found.submodule_search_locations) or [])
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        sys.modules[name] = module
        parent, _, own = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], own, module)
    return sys.modules[name]


def _original(name: str) -> ModuleType:
    """The original if it loads, or else a stand-in."""
    load(name)
    return _module(name)


def _provide(target: ModuleType, source: str) -> ModuleType:
    ours = importlib.import_module(f"nearfield.compat.{source}")
    vars(target).update({name: getattr(ours, name) for name in ours.__all__})
    return target
