"""Puts the drop-in under Open3D's names, and Open3D-ML where Open3D's wheel would have it."""

import importlib
import importlib.util
import os
import sys
from functools import partial

from nearfield.compat._hooks import before_import
from nearfield.compat._originals import load
from nearfield.compat._stand_ins import StandIn, module, original, provide

_SHARED = "configs", "datasets", "vis"
_FROM_CHECKOUT = {
    **{f"open3d.ml.{part}": f"ml3d.{part}" for part in (*_SHARED, "utils")},
    **{f"open3d.ml.torch.{part}": f"ml3d.{part}" for part in _SHARED},
    **{
        f"open3d.ml.torch.{part}": f"ml3d.torch.{part}"
        for part in ("dataloaders", "models", "modules", "pipelines")
    },
}


def install_open3d() -> None:
    from nearfield.compat.open3d import core

    top = original("open3d")
    root = os.environ.get("OPEN3D_ML_ROOT")
    if isinstance(top, StandIn):
        _without_wheel(top, root)
    else:
        # Open3D-ML only calls its GPU ops if this says that there is a GPU.
        top.core.cuda.device_count = core.cuda.device_count
    original("open3d.ml")
    provide(original("open3d.ml.contrib"), "open3d.contrib")
    home = "ml3d" if isinstance(top, StandIn) or root else "open3d._ml3d"
    before_import("open3d.ml.torch", partial(_torch_part, home))


def _without_wheel(top: StandIn, root: str | None) -> None:
    provide(top, "open3d", "__version__")
    provide(module("open3d.core"), "open3d.core")
    config = {"BUILD_PYTORCH_OPS": True, "BUILD_TENSORFLOW_OPS": False, "BUILD_GUI": False}
    vars(top)["_build_config"] = config
    # The pipelines import the last of these, and use it only for 3-D summaries.
    for part in ("", ".tensorboard_plugin", ".tensorboard_plugin.summary"):
        module(f"open3d.visualization{part}")
    if root and root not in sys.path:
        sys.path.append(root)
    for name in _FROM_CHECKOUT:
        before_import(name, partial(_from_checkout, name))


def _torch_part(home: str) -> None:
    # The original refuses to load beside any version of PyTorch but one.
    contrib = sys.modules["open3d.ml.torch.contrib"] = sys.modules["open3d.ml.contrib"]
    vars(module("open3d.ml.torch"))["contrib"] = contrib
    for part in ("ops", "layers", "classes"):
        provide(module(f"open3d.ml.torch.{part}"), f"open3d.{part}")
    # Scripts go on to look up models and pipelines by name, and this import registers them.
    load(f"{home}.torch")


def _from_checkout(name: str) -> None:
    if importlib.util.find_spec("ml3d"):
        importlib.import_module("ml3d.datasets")  # It registers them for `utils.get_module`.
        sys.modules[name] = importlib.import_module(_FROM_CHECKOUT[name])
