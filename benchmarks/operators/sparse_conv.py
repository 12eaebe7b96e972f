"""A 3x3x3 sparse convolution with 64 channels in and out, on the occupied voxels of a scan.

The pairs and their cells are made before the timing, and so are the baseline's lists.
"""

from typing import Any

import numpy as np

import nearfield as nf
from benchmarks import clouds
from benchmarks.case import CPU_THREADS, Baseline, Case, Row, sample_rows
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.operators.cconv import require_close
from benchmarks.timing import time_call

_VOXEL_SIZE, _CHANNELS = 2.0, 64


def _prepare(_workload: str, data: Data, device: Device) -> Case:
    voxels, random = np.unique(np.floor(clouds.terrain(data) / _VOXEL_SIZE), axis=0), clouds.rng()
    features = random.standard_normal((len(voxels), _CHANNELS), dtype=np.float32)
    filters = random.standard_normal((3, 3, 3, _CHANNELS, _CHANNELS), dtype=np.float32)
    found = nf.radius_search(voxels, radius=1, metric="linf", index_dtype="int32")
    outputs, inputs = found.query_indices(), found.indices
    cells = ((voxels[inputs] - voxels[outputs] + 1) @ (1, 3, 9)).astype(np.int32)
    # The input in each cell of each output, or a row of zeros after the last.
    table = np.full((len(voxels), 27), len(voxels))
    table[outputs, cells] = inputs
    padded, matrix = np.pad(features, ((0, 1), (0, 0))), filters.reshape(-1, _CHANNELS)
    rows = sample_rows(len(voxels), 500)
    expected = padded[table[rows]].reshape(len(rows), -1).astype(np.float64) @ matrix

    neighbors = nf.Neighbors(device.put(inputs), device.put(found.splits))
    ours = device.put(features), device.put(filters), neighbors, device.put(cells)

    def baseline(repeat: int | None) -> Baseline:
        import torch

        def put(array: Any) -> torch.Tensor:
            return torch.from_numpy(array).to(device.name)

        torch.set_num_threads(CPU_THREADS)
        x, weights, by_output = put(padded), put(matrix), put(table.ravel())
        by_cell = [(put(outputs[cells == k]).long(), put(inputs[cells == k])) for k in range(27)]

        def at_once() -> torch.Tensor:
            return x.index_select(0, by_output).view(len(voxels), -1) @ weights

        def cell_by_cell() -> torch.Tensor:
            out = x.new_zeros(len(voxels), _CHANNELS)
            for (to, source), cell in zip(by_cell, weights.view(27, _CHANNELS, -1), strict=True):
                out.index_add_(0, to, x.index_select(0, source) @ cell)
            return out

        results = []
        for name, call in (("at once", at_once), ("cell by cell", cell_by_cell)):
            timing, out = time_call(call, device.wait, repeat)
            require_close(out.cpu().numpy()[rows], expected, "PyTorch's result")
            results.append(Baseline(f"PyTorch gather and product, {name}", timing))
        return min(results, key=lambda result: result.timing.median_ms)

    return Case(
        lambda: nf.sparse_conv(*ours),
        lambda out: require_close(device.take(out, rows), expected, "the result"),
        baseline,
        {"cuda": baseline},
    )


ROWS = [Row("sparse_conv/terrain_64x64", "forward", _prepare)]
