"""torch_cluster's ops by brute force, on the CPU."""

import math

import torch


def _squared(x, y, batch_x, batch_y):
    squared = (y.detach()[:, None] - x.detach()).square().sum(-1)
    return squared.where(batch_y[:, None] == batch_x, torch.inf)


def knn(x, y, k, batch_x, batch_y):
    squared, order = _squared(x, y, batch_x, batch_y).sort(stable=True)
    rows, slots = squared[:, :k].isfinite().nonzero().T
    return torch.stack([rows, order[rows, slots]])


def radius(x, y, r, batch_x, batch_y, max_num_neighbors, ignore_same_index=False):
    near = _squared(x, y, batch_x, batch_y) < r * r
    if ignore_same_index:
        near &= ~torch.eye(*near.shape, dtype=torch.bool)
    return (near & (near.cumsum(1) <= max_num_neighbors)).nonzero().T


def fps(src, batch, ratio):
    picks = []
    for cloud in batch.unique():
        members = (batch == cloud).nonzero()[:, 0]
        own = [0]
        while len(own) < math.ceil(len(members) * ratio):
            squared = (src[members, None] - src[members[own]]).square().sum(-1)
            own.append(int(squared.amin(1).argmax()))
        picks.append(members[own])
    return torch.cat(picks)
