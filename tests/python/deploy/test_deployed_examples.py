"""The programs of examples/deploy, on another number of points than was exported."""

import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from toolchain import CMAKE, ONNXRUNTIME, ROOT, needs_onnx, run

import nearfield as nf

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

FOLDER = ROOT / "examples/deploy"
NETWORKS = ["pointnet2", "sparse_unet"]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(FOLDER / "export.py"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    settings = [f"-Dnearfield_DIR={nf.cmake_dir()}", f"-DLIBTORCH={Path(torch.__file__).parent}"]
    settings += [f"-DONNXRUNTIME={ONNXRUNTIME}"] * ONNXRUNTIME.exists()
    run(CMAKE, "-S", FOLDER, "-B", folder, *settings)
    run(CMAKE, "--build", folder)
    return folder


def assert_runs_like_eager(example, name, model, program, device, *arguments):
    network = example["make_network"](name, device)
    example["export"](network, torch.rand(1000, 4, device=device), model)
    sweep, files = torch.rand(2345, 4), [model.with_name(name) for name in ("sweep", "scores")]
    sweep.numpy().tofile(files[0])
    run(program, model, *files, *arguments)
    expected = network(sweep.to(device)).cpu()
    found = torch.from_numpy(np.fromfile(files[1], np.float32)).reshape(expected.shape)
    torch.testing.assert_close(found, expected)
    return files


@pytest.mark.parametrize("name", NETWORKS)
def test_a_package(example, programs, torch_device, tmp_path, name):
    model, kind = tmp_path / "model.pt2", torch_device.type
    files = assert_runs_like_eager(example, name, model, programs / "run_package", kind, kind)

    # The loader takes this empty library for ours.
    run("c++", "-shared", "-xc++", "-", "-o", tmp_path / "libnearfield_torch.so", input="")
    command = [programs / "run_package", model, *files, kind]
    done = subprocess.run(
        command, env={"LD_LIBRARY_PATH": tmp_path}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "Could not find schema for nearfield::" in done.stderr


@needs_onnx
@pytest.mark.skipif(not ONNXRUNTIME.exists(), reason="needs the ONNX Runtime of `make deploy`")
@pytest.mark.parametrize("name", NETWORKS)
def test_an_onnx_model(example, programs, tmp_path, name):
    assert_runs_like_eager(example, name, tmp_path / "model.onnx", programs / "run_onnx", "cpu")
