"""Compiles and runs C++ against the installed package."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

import nearfield as nf

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(nf.cmake_dir()).parents[2]
CXX = os.environ.get("CXX", "c++")
# The one that the build used is beside the interpreter, which need not be on the PATH.
CMAKE = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
ONNXRUNTIME = ROOT / ".tools/onnxruntime"

_INSTALLED_ICPX = ROOT / ".tools/sycl/bin/icpx"
ICPX = _INSTALLED_ICPX if _INSTALLED_ICPX.exists() else shutil.which("icpx")

# Earlier compilers break the graph at each of our calls.
WHOLE_GRAPHS = torch.__version__ >= "2.6"
needs_whole_graphs = pytest.mark.skipif(not WHOLE_GRAPHS, reason="needs PyTorch 2.6")
needs_cuda = pytest.mark.skipif("cuda:0" not in nf.devices(), reason="no CUDA device")
needs_sycl = pytest.mark.skipif(
    "sycl:0" not in nf.devices(), reason=f"SYCL: {nf.build_info()['backends']['sycl']}"
)
needs_onnx = pytest.mark.skipif(
    not (PACKAGE / "lib/libnearfield_onnx.so").exists(),
    reason="built without ONNX Runtime's header",
)
needs_icpx = pytest.mark.skipif(
    "sycl:0" not in nf.devices() or not ICPX, reason="needs icpx and a SYCL device"
)


def run(*command, timeout=600, **options):
    """The output of a command that has to succeed."""
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def run_python(code, *arguments):
    return run(sys.executable, "-c", textwrap.dedent(code), *arguments, timeout=60)


def library_flags(folder, *names):
    """For using the named libraries of a folder with `include` and `lib`."""
    lib = folder / "lib"
    return [f"-isystem{folder}/include", f"-L{lib}", f"-Wl,-rpath,{lib}"] + [
        f"-l{name}" for name in names
    ]


def torch_flags():
    folder = Path(importlib.util.find_spec("torch").origin).parent
    return library_flags(folder, "c10", "torch_cpu")


def sycl_flags():
    """For host code only, which any compiler can build."""
    folder = Path(ICPX).resolve().parents[1]
    return ["-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", *library_flags(folder, "sycl")]


def build_library(source, folder, *flags):
    """Turns a file of tests/cpp into a shared library in the folder."""
    library = folder / f"lib{Path(source).stem}.so"
    common = ["-std=c++20", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    ours = [f"-I{PACKAGE}/include", *library_flags(PACKAGE, "nearfield")[1:]]
    run(CXX, *common, ROOT / "tests/cpp" / source, "-o", library, *ours, *flags)
    return library
