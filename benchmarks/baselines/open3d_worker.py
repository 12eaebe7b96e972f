"""Runs in Open3D's environment: times its convolution on FOLDER/arguments.npz, REPEAT times."""

import json
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import time_call


def main(folder: Path, repeat: int) -> None:
    ops = import_module("open3d.ml.torch").ops
    arrays = {name: torch.from_numpy(a) for name, a in np.load(folder / "arguments.npz").items()}
    out_gradient = arrays.pop("out_gradient", None)
    learned = {"features": arrays["inp_features"], "filters": arrays["filters"]}
    for tensor in learned.values():
        tensor.requires_grad_(out_gradient is not None)

    def call() -> dict[str, torch.Tensor]:
        out = ops.continuous_conv(
            **arrays,
            align_corners=True,
            coordinate_mapping="ball_to_cube_volume_preserving",
            interpolation="linear",
            normalize=False,
        )
        if out_gradient is None:
            return {"out": out}
        gradients = torch.autograd.grad(out, list(learned.values()), out_gradient)
        return {"out": out.detach(), **dict(zip(learned, gradients, strict=True))}

    timing, results = time_call(call, wait=lambda: None, repeat=repeat or None)
    np.savez(folder / "results.npz", **{name: value.numpy() for name, value in results.items()})
    print(json.dumps(asdict(timing)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
