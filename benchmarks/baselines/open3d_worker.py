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
    timing, output = time_call(
        lambda: ops.continuous_conv(
            **arrays,
            align_corners=True,
            coordinate_mapping="ball_to_cube_volume_preserving",
            interpolation="linear",
            normalize=False,
        ),
        wait=lambda: None,
        repeat=repeat or None,
    )
    np.save(folder / "output.npy", output.numpy())
    print(json.dumps(asdict(timing)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
