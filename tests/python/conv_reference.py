"""The four convolutions from their definitions, in float64 PyTorch, which differentiates them."""

import contextlib
import math

import numpy as np
import torch


def _radial(u):
    return u * u.norm(dim=1, keepdim=True) / (2 * u.abs().amax(dim=1, keepdim=True))


def _volume_preserving(u):
    x, y, z = u.T
    r, rho = u.norm(dim=1), torch.hypot(x, y)
    polar = 1.25 * z**2 > rho**2
    sigma = torch.where(polar, rho * torch.sqrt(3 * r / (r + z.abs())), r)
    wide = y.abs() <= x.abs()
    major = torch.where(wide, x, y).sign() * sigma / 2
    minor = major * 4 / math.pi * torch.atan(torch.where(wide, y, x) / torch.where(wide, x, y))
    height = torch.where(polar, z.sign() * r, 1.5 * z) / 2
    return torch.stack([major.where(wide, minor), minor.where(wide, major), height], dim=1)


_MAPPINGS = {
    "identity": lambda u: u / 2,
    "ball_to_cube_radial": _radial,
    "ball_to_cube_volume_preserving": _volume_preserving,
}


def _shares(
    u,
    size,
    coordinate_mapping="ball_to_cube_volume_preserving",
    interpolation="linear",
    align_corners=True,
    offset=(0, 0, 0),
):
    """[pairs, cells]"""
    per_axis = []
    for c, cells, shift in zip(_MAPPINGS[coordinate_mapping](u).T, size, offset, strict=True):
        t = (c + 0.5) * (cells - 1) if align_corners else c * cells + (cells - 1) / 2 + shift
        if interpolation != "linear_border":
            t = t.clamp(0, cells - 1)
        if interpolation == "nearest_neighbor":
            t = (t + 0.5).floor()
        per_axis.append((1 - (t[:, None] - torch.arange(cells)).abs()).relu())
    return torch.einsum("nx,ny,nz->nzyx", *per_axis).flatten(1)


def _convolve(
    op,
    features,
    filters,
    indices,
    splits,
    points=None,
    out_points=None,
    kernel_index=None,
    extent=None,
    normalize=False,
    inp_importance=None,
    out_importance=None,
    neighbors_importance=None,
    window=None,
    **placing,
):
    transposed, num_rows = op.endswith("transpose"), len(splits) - 1
    slots = torch.nonzero(indices >= 0)[:, 0]
    i, j = torch.searchsorted(splits, slots, right=True) - 1, indices[slots].long()
    centre, num_centres = (j, len(features)) if transposed else (i, num_rows)
    matrices = filters.flatten(0, -3)
    w = features.new_ones(len(j)) if neighbors_importance is None else neighbors_importance[slots]
    if op.startswith("sparse"):
        shares = torch.eye(len(matrices), dtype=torch.float64)[kernel_index.long()[slots]]
    else:
        extents = torch.as_tensor(extent, dtype=torch.float64).expand(num_centres, 3)
        u = 2 * (points[j] - out_points[i]) / extents[centre] * (-1 if transposed else 1)
        shares = _shares(u, filters.shape[2::-1], **placing)
        w = w * (1 - (u**2).sum(dim=1)).relu() ** 3 if window else w
    if normalize:
        totals = w.new_zeros(num_centres).index_add(0, centre, w)
        w = w / totals.where(totals != 0, 1)[centre]
    w = w if inp_importance is None else w * inp_importance[j]
    terms = (w[:, None] * shares)[:, :, None] * features[j, None]
    cells = terms.new_zeros(num_rows, *terms.shape[1:]).index_add(0, i, terms)
    out = torch.einsum("ika,kab->ib", cells, matrices)
    return out if out_importance is None else out * out_importance[:, None]


@contextlib.contextmanager
def _one_thread():
    """On a busy machine, PyTorch's threads wait for each other far longer than they work."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@_one_thread()
def evaluate(op, arguments, out_gradient, wrt):
    """The result as "out", and the gradient of each NumPy argument in `wrt`."""
    tensors = {}
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            value = torch.from_numpy(value.astype("f8" if value.dtype.kind == "f" else "i8"))
            value.requires_grad_(name in wrt)
        tensors[name] = value
    out = _convolve(op, **tensors)
    inputs = [tensors[name] for name in wrt]
    found = torch.autograd.grad(out, inputs, torch.from_numpy(out_gradient).double())
    return {"out": out.detach().numpy()} | {n: g.numpy() for n, g in zip(wrt, found, strict=True)}
