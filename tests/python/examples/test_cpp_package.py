"""The installed headers and CMake package, and the examples built against them."""

import importlib.util
import sys
from pathlib import Path

import pytest
from toolchain import CMAKE, CXX, ICPX, PACKAGE, ROOT, needs_icpx, run

import nearfield as nf

pytestmark = pytest.mark.unsanitized

HEADERS = sorted(
    {path.name for path in PACKAGE.glob("include/nearfield/*")} - {"sycl.h", "torch.h"}
)


def build_example(name, folder, *settings):
    run(CMAKE, "-S", ROOT / "examples/cpp" / name, "-B", folder, *settings)
    run(CMAKE, "--build", folder)


def assert_plain_example_runs_everywhere(folder):
    for device in nf.devices():
        assert run(folder / "plain", device) == f"{device}: 460 pairs, mean height 2\n"


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_compiles_alone_on_the_standard_library(header):
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{PACKAGE}/include"]
    source = f"#include <nearfield/{header}>\n"

    included = run(CXX, *flags, "-fsyntax-only", "-MD", "-MF", "-", "-xc++", "-", input=source)

    names = {Path(path).name for path in included.split() if "/nearfield/include/" not in path}
    assert "stdc-predef.h" in names
    assert not {"cuda.h", "cuda_runtime_api.h", "sycl.hpp", "dlpack.h", "Python.h"} & names


def test_the_umbrella_header_includes_every_subject():
    umbrella = (PACKAGE / "include/nearfield/nearfield.h").read_text()
    missing = {header for header in HEADERS if f'"nearfield/{header}"' not in umbrella}
    assert missing == {"export.h", "nearfield.h"}


def test_a_program_builds_against_the_python_package(tmp_path):
    # The target has to raise the standard by itself.
    build_example("plain", tmp_path, f"-Dnearfield_DIR={nf.cmake_dir()}", "-DCMAKE_CXX_STANDARD=14")
    assert_plain_example_runs_everywhere(tmp_path)


@pytest.mark.skipif(not (ROOT / "build/dev/lib").is_dir(), reason="needs the tree of `make build`")
def test_a_program_builds_against_a_moved_cmake_install(tmp_path):
    run(CMAKE, "--install", ROOT / "build/dev", "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")

    build_example("plain", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")

    assert str(prefix) in run("ldd", tmp_path / "build/plain")
    assert_plain_example_runs_everywhere(tmp_path / "build")


@needs_icpx
def test_the_sycl_example(tmp_path):
    settings = [f"-Dnearfield_DIR={nf.cmake_dir()}", f"-DCMAKE_CXX_COMPILER={ICPX}"]
    build_example("sycl_queue", tmp_path, *settings)
    assert run(tmp_path / "sycl_queue") == "998 points have a neighbour on both sides\n"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_the_torch_extension(tmp_path):
    import torch

    settings = [f"-Dnearfield_DIR={nf.cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    build_example("torch_extension", tmp_path, *settings)
    script = ROOT / "examples/cpp/torch_extension/main.py"
    for kind in ["cpu", "cuda", "xpu"]:
        if torch.get_device_module(kind).is_available():
            printed = run(sys.executable, script, tmp_path / "libtorch_extension.so", kind)
            assert printed == f"{kind}: edges from [0, 1] to [1, 0]\n"
