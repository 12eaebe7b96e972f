"""Sparse voxel layers as PyTorch's dense ones in float64, read at the sites that they reach."""

import numpy as np
import torch
from torch.nn import functional

import nearfield as nf

MAPS = {"strided": nf.strided_map, "transposed": nf.transposed_map}


def distinct_sites(rng, count, shape, batch_size=3):
    """Shuffled. Batch item 1 stays empty."""
    sites = np.argwhere(np.ones((batch_size, *shape)))
    return rng.permutation(sites[sites[:, 0] != 1])[:count].astype(np.int32)


def on_grid(rows, sites, shape, batch_size=3):
    grid = rows.new_zeros(batch_size, *shape, rows.shape[1])
    return grid.index_put(tuple(torch.as_tensor(sites).long().T), rows).movedim(-1, 1)


def at_sites(grid, sites):
    return grid.movedim(1, -1)[tuple(torch.as_tensor(sites).long().T)]


def dense_conv(grid, filters, kind, kernel_size, stride=1, padding=0, dilation=1):
    """`filters` is [cells, Cin, Cout]. For "inverse" the result may have to be padded."""
    axes = grid.ndim - 2
    size, stride, padding, dilation = (
        np.broadcast_to(x, axes) for x in (kernel_size, stride, padding, dilation)
    )
    weight = filters.reshape(*size, *filters.shape[1:]).movedim((-2, -1), (0, 1))
    if kind in ("submanifold", "strided"):
        padding = size // 2 * dilation if kind == "submanifold" else padding
        options = (tuple(x.tolist()) for x in (stride, padding, dilation))
        return getattr(functional, f"conv{axes}d")(grid, weight.transpose(0, 1), None, *options)
    whole = getattr(functional, f"conv_transpose{axes}d")(
        grid, weight, stride=stride.tolist(), dilation=dilation.tolist()
    )
    ends = (np.array(grid.shape[2:]) - 1) * stride - padding + size
    ends = ends if kind == "transposed" else [None] * axes
    return whole[(..., *map(slice, padding, ends))]


def reached_sites(sites, shape, kind, **window):
    """Sorted, and with their grid."""
    cells = np.prod(np.broadcast_to(window["kernel_size"], len(shape)))
    occupied = on_grid(torch.ones(len(sites), 1), sites, shape)
    reached = dense_conv(occupied, torch.ones(cells, 1, 1), kind, **window)[:, 0]
    return reached.nonzero().int().numpy(), tuple(reached.shape[1:])


def pairs_of(device, kernel_map):
    """A set of (cell, output, input), from a convolution that copies each cell's input number."""
    numbers = np.arange(1.0, kernel_map.num_inputs + 1, dtype=np.float32)[:, None]
    picks = np.eye(kernel_map.num_cells, dtype=np.float32)[:, None]
    table = device.get(nf.voxel_conv(device.put(numbers), device.put(picks), kernel_map))
    return {(k, o, int(table[o, k]) - 1) for o, k in np.argwhere(table).tolist()}
