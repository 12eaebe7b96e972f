"""Models that use nearfield's ops, in ONNX.

Once this module is imported, `torch.onnx.export` writes the ops. ONNX Runtime runs them on the CPU
with the library that `library_path` finds:

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(nearfield.onnx.library_path())
    session = onnxruntime.InferenceSession("model.onnx", options)
"""

import importlib
from pathlib import Path

from nearfield._runtime import _core
from nearfield.compat._hooks import before_import

__all__ = ["library_path"]


def library_path() -> str:
    """The custom-op library for ONNX Runtime. Raises FileNotFoundError if this build has none."""
    path = Path(_core.__file__).parent / "lib" / "libnearfield_onnx.so"
    if not path.exists():
        raise FileNotFoundError(
            f"this build has no {path.name}, since ONNX Runtime's header onnxruntime_c_api.h was "
            "missing when it was made. The wheels have it"
        )
    return str(path)


# The exporter imports these as it begins. So a process that only runs models never loads PyTorch.
before_import(
    "torch.onnx._internal.exporter._torchlib.ops",
    lambda: importlib.import_module("nearfield.onnx._export"),
)
