"""Calls the extension: `python main.py build/libtorch_extension.so [cpu | cuda | xpu]`."""

import sys

import torch

torch.ops.load_library(sys.argv[1])
device = sys.argv[2] if len(sys.argv) > 2 else "cpu"

points = torch.tensor([[0.0, 0.0], [1.0, 0.0], [5.0, 0.0]], device=device)
sources, targets = torch.ops.example.radius_graph(points, 1.5)
print(f"{targets.device.type}: edges from {sources.tolist()} to {targets.tolist()}")
