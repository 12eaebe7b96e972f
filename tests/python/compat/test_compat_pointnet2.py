import numpy as np
import pytest
import search_reference
import torch
from clouds import cloud
from torch.testing import assert_close

from nearfield.compat.pointnet2 import pointnet2_modules as modules
from nearfield.compat.pointnet2 import pointnet2_utils as utils


@pytest.fixture
def inputs(torch_device, rng):
    """Points, and features that are trained."""
    xyz, features = rng.random((2, 40, 3), np.float32), rng.random((2, 4, 40), np.float32)
    xyz, features = (torch.tensor(array, device=torch_device) for array in (xyz, features))
    return xyz, features.requires_grad_()


def grouped(features, idx):
    return torch.stack([rows[:, picks] for rows, picks in zip(features, idx, strict=True)])


@pytest.mark.parametrize(("size", "threads"), [(1, 1), (13, 8), (700, 512)])
def test_sampling_breaks_ties_as_the_original(torch_device, rng, size, threads):
    points, picks = cloud(rng, (size, 3), "lattice", np.float32), [0]
    ranks = [(f"{i % threads:09b}"[::-1], i) for i in range(size)]
    while len(picks) < 12:
        nearest = ((points[:, None] - points[picks]) ** 2).sum(-1).min(1)
        picks.append(min(np.flatnonzero(nearest == nearest.max()), key=ranks.__getitem__))
    found = utils.FurthestPointSampling.apply(torch.tensor(points[None], device=torch_device), 12)
    assert (found.tolist(), found.dtype) == ([picks], torch.int32)


def test_query_and_group(inputs):
    xyz, features = inputs
    centres = xyz[:, :5] + 0.1
    on_host = xyz.cpu().numpy(), centres.cpu().numpy()
    idx, _ = search_reference.ball_query(*on_host, radius=0.3, nsample=6)
    trained = xyz.requires_grad_(), centres.requires_grad_(), features
    offsets = grouped(xyz.transpose(1, 2), idx) - centres.transpose(1, 2)[..., None]
    outs = utils.QueryAndGroup(0.3, 6)(*trained), torch.cat([offsets, grouped(features, idx)], 1)
    assert_close(*outs)
    assert_close(*(torch.autograd.grad(out.mul_(2).sin().sum(), trained) for out in outs))
    assert utils.GroupAll()(xyz, None, features).shape == (2, 7, 1, 40)
    assert utils.GroupAll(use_xyz=False)(xyz, None).shape == (2, 3, 1, 40)
    with pytest.raises(AssertionError, match="features must be given"):
        utils.QueryAndGroup(0.3, 6, use_xyz=False)(xyz, centres)


def test_feature_propagation_weighs_by_inverse_distance(inputs):
    known, features = inputs
    unknown = known[:, :9] * 0.9
    distances, idx = (unknown[:, :, None] - known[:, None]).norm(dim=-1).topk(3, largest=False)
    shares = torch.nn.functional.normalize(1 / distances, p=1, dim=2)
    expected = (grouped(features, idx) * shares[:, None]).sum(-1)
    assert_close(modules.PointnetFPModule([4])(unknown, known, None, features), expected)
    assert_close(
        utils.gather_operation(features, idx[..., 0].int()), grouped(features, idx[..., 0])
    )


def test_set_abstraction(inputs):
    xyz, features = inputs
    mlps = [[4, 8], [4, 5]]
    layer = modules.PointnetSAModuleMSG(6, [0.2, 0.4], [4, 8], mlps, bn=False).to(xyz.device)
    assert {name: tuple(value.shape) for name, value in layer.state_dict().items()} == {
        "mlps.0.0.weight": (8, 7, 1, 1),
        "mlps.0.0.bias": (8,),
        "mlps.1.0.weight": (5, 7, 1, 1),
        "mlps.1.0.bias": (5,),
    }
    centres, pooled = layer(xyz, features)
    assert (centres.shape, pooled.shape, mlps) == ((2, 6, 3), (2, 13, 6), [[4, 8], [4, 5]])
    last = modules.PointnetSAModule([13, 2]).to(xyz.device)
    assert {"mlps.0.0.weight", "mlps.0.1.running_mean"} < set(last.state_dict())
    nothing, summary = last(centres, pooled)
    assert (nothing, summary.shape) == (None, (2, 2, 1))
    summary.square().sum().backward()
    assert features.grad.any()


def test_a_bad_index_raises_runtime_error(inputs):
    idx = torch.full((2, 1), 40, dtype=torch.int32, device=inputs[1].device)
    with pytest.raises(RuntimeError, match=r"indices .* got 40"):
        utils.gather_operation(inputs[1], idx)
