"""Fails if a C++ file includes one from a layer that it may not use, or is part of a cycle."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

_BELOW_OPS = ("src/algorithms", "src/core", "include")
_BELOW_BINDINGS = ("src/ops/prepare.h", "src/registry", "src/core", "include")
#: What each layer may include beside itself. Ops reach the back ends only through the core's table.
LAYERS = {
    "include": (),
    "src/core": ("include",),
    "src/algorithms": ("src/core", "include"),
    "src/backends/cpu": _BELOW_OPS,
    "src/backends/gpu/platform.h": ("src/backends/cuda", "src/backends/sycl"),
    "src/backends/gpu": _BELOW_OPS,
    **{f"src/backends/{name}": ("src/backends/gpu", *_BELOW_OPS) for name in ("cuda", "sycl")},
    "src/registry": ("src/core", "include"),
    "src/ops": ("src/registry", *_BELOW_OPS),
    **{f"src/bindings/{name}": _BELOW_BINDINGS for name in ("python", "slots")},
    **{
        f"src/bindings/{name}": ("src/bindings/slots", *_BELOW_BINDINGS)
        for name in ("onnx", "torch", "xla")
    },
}


def includes_by_file(root: Path) -> dict[Path, list[Path]]:
    found = {}
    for path in sorted([*root.glob("include/**/*"), *root.glob("src/**/*")]):
        if path.suffix in (".h", ".cpp", ".cu", ".cuh"):
            names = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
            found[path.relative_to(root)] = [
                Path("include" if name.startswith("nearfield/") else "src", name) for name in names
            ]
    return found


def faults(includes: dict[Path, list[Path]]) -> list[str]:
    found = []
    for path, headers in includes.items():
        layer = next((name for name in LAYERS if path.is_relative_to(name)), None)
        if layer is None:
            found.append(f"{path} is in no layer")
            continue
        found += [
            f"{path} includes {header}, which {layer} may not use"
            for header in headers
            if not any(map(header.is_relative_to, (layer, *LAYERS[layer])))
        ]
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        found.append("a cycle of includes: " + ", ".join(map(str, error.args[1])))
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(includes_by_file(ROOT))) or None)
