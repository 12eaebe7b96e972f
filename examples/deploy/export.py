"""Exports a PointNet++ or a sparse U-Net for a program without Python.

The suffix of the output chooses the form: an AOTInductor package (.pt2) or an ONNX model (.onnx).
Both networks take any number of points, as rows of x, y, z and intensity.
"""

import argparse
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

import nearfield.onnx  # noqa: F401

sys.path.append(str(Path(__file__).parents[1]))
import pointnet2
import sparse_unet


class PointNet(pointnet2.Classifier):
    def forward(self, sweep: Tensor) -> Tensor:
        return super().forward(sweep[None, :, :3])


class UNet(sparse_unet.Segmenter):
    def __init__(self) -> None:
        super().__init__(channels=1, classes=5)

    def forward(self, sweep: Tensor) -> Tensor:
        return super().forward(16 * sweep[:, :3], sweep[:, 3:])


NETWORKS = {"pointnet2": PointNet, "sparse_unet": UNet}


def make_network(name: str, device: str = "cpu") -> nn.Module:
    """Untrained, and the same each time."""
    torch.manual_seed(0)
    return NETWORKS[name]().eval().requires_grad_(False).to(device)


def export(network: nn.Module, sweep: Tensor, path: Path) -> None:
    any_size = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(network, (sweep,), dynamic_shapes=any_size)
    if path.suffix == ".onnx":
        torch.onnx.export(program, f=path, output_names=["scores"], external_data=False)
    else:
        torch._inductor.aoti_compile_and_package(program, package_path=str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", default="cpu", help="that a package is to run on")
    options = parser.parse_args()
    if options.output.suffix not in (".pt2", ".onnx"):
        parser.error(f"{options.output} must end in .pt2 or .onnx")
    if options.output.exists():
        parser.error(f"{options.output} exists already")
    network = make_network(options.network, options.device)
    export(network, torch.rand(1000, 4, device=options.device), options.output)


if __name__ == "__main__":
    main()
