from types import SimpleNamespace

import numpy as np
import pytest
import search_reference
import torch
from torch.testing import assert_close

from nearfield.compat.pytorch3d.loss import chamfer_distance
from nearfield.compat.pytorch3d.ops import ball_query, knn_points, sample_farthest_points

LENGTHS1, LENGTHS2 = [7, 0, 4, 7], [12, 5, 2, 0]


@pytest.fixture
def sets(torch_device, rng):
    points = (torch.tensor(rng.random((4, size, 3)), device=torch_device) for size in (7, 12))
    lengths = (torch.tensor(sizes, device=torch_device) for sizes in (LENGTHS1, LENGTHS2))
    return *(p.requires_grad_() for p in points), *lengths


def all_distances(p1, p2, lengths1, lengths2, norm=2):
    """Infinite for padding."""
    used1, used2 = (
        torch.arange(p.shape[1], device=p.device) < lengths[:, None]
        for p, lengths in ((p1, lengths1), (p2, lengths2))
    )
    distances = (p1[:, :, None] - p2[:, None]).abs().pow(norm).sum(-1)
    return distances.where(used1[:, :, None] & used2[:, None], torch.inf)


def assert_close_with_gradients(found, expected, inputs):
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out.sin().sum(), inputs) for out in (found, expected)))


@pytest.mark.parametrize("norm", [1, 2])
def test_knn_points(sets, norm):
    found = knn_points(*sets, norm=norm, K=3, return_nn=True)
    dists, idx = all_distances(*sets, norm).topk(3, largest=False)
    used = dists.isfinite()
    assert torch.equal(found.idx, idx.where(used, 0))
    assert_close(found.knn[0], sets[1][0, idx[0]])
    assert not found.knn[2, :, 2].any()
    found.idx.add_(1)
    assert_close_with_gradients(found.dists.mul_(2), 2 * dists.where(used, 0), sets[:2])


def test_the_slope_of_l1_is_minus_1_at_equality(torch_device):
    p1 = torch.ones(1, 1, 2, device=torch_device, requires_grad=True)
    knn_points(p1, p1.detach(), norm=1).dists.sum().backward()
    assert p1.grad.tolist() == [[[-1, -1]]]


def test_ball_query(sets):
    found = ball_query(*sets, K=3, radius=0.6)
    distances = all_distances(*sets)
    idx = (distances >= 0.36).int().argsort(stable=True)[..., :3]
    dists = distances.take_along_dim(idx, 2)
    used = dists < 0.36
    assert torch.equal(found.idx, idx.where(used, -1))
    assert_close(found.knn[0], sets[1][0, idx[0]] * used[0, ..., None])
    assert_close_with_gradients(found.dists, dists.where(used, 0), sets[:2])


def test_sample_farthest_points(sets):
    _, points, _, lengths = sets
    picked, idx = sample_farthest_points(points, lengths, K=[4, 13, 1, 2])
    clouds, expected = points.detach().float().cpu().numpy(), np.full((4, 13), -1)
    for i, count in enumerate([4, 5, 1]):
        expected[i, :count] = search_reference.farthest_point_sample(
            clouds[i, : LENGTHS2[i]], count
        )
    assert idx.tolist() == expected.tolist()
    rows = points.float().take_along_dim(idx.clamp(min=0)[..., None], 1)
    assert torch.equal(picked, rows * (idx >= 0)[..., None])
    starts = sample_farthest_points(points, lengths, K=1, random_start_point=True)[1][:, 0]
    assert (starts < lengths).all()


@pytest.mark.parametrize("point_reduction", ["mean", "sum", "max"])
@pytest.mark.parametrize("batch_reduction", ["mean", "sum", None])
def test_chamfer_distance(sets, point_reduction, batch_reduction):
    weights = torch.tensor([2, 1, 0.5, 1], dtype=torch.float64, device=sets[0].device)
    sides = []
    for axis, lengths in ((2, sets[2]), (1, sets[3])):
        nearest = all_distances(*sets).amin(axis).nan_to_num(posinf=0) * weights[:, None]
        sums = nearest.sum(1)
        ways = {"mean": sums / lengths.clamp(min=1), "sum": sums, "max": nearest.amax(1)}
        sides.append(ways[point_reduction])
    both = torch.maximum(*sides) if point_reduction == "max" else sum(sides)
    expected = {"mean": both.sum() / weights.sum(), "sum": both.sum(), None: both}[batch_reduction]
    found, of_normals = chamfer_distance(
        *sets, None, None, weights, batch_reduction, point_reduction
    )
    assert of_normals is None
    assert_close_with_gradients(found, expected, sets[:2])


def test_chamfer_distance_of_normals_and_of_pointclouds(sets):
    x, y = sets[0][:1], sets[1][:1]
    normals = x - 0.5, y - 0.5
    partners = normals[1][0, torch.cdist(x, y)[0].argmin(1)]
    cosines = torch.cosine_similarity(normals[0], partners, dim=2)
    unreduced = {"batch_reduction": None, "point_reduction": None}
    _, terms = chamfer_distance(x, y, None, None, *normals, abs_cosine=False, **unreduced)
    assert_close(terms[0], 1 - cosines)
    assert terms[1].shape == (1, 12)

    pointclouds = SimpleNamespace(
        points_padded=lambda: x,
        normals_padded=lambda: normals[0],
        num_points_per_cloud=lambda: torch.tensor([4]),
    )
    _, loss = chamfer_distance(pointclouds, y, y_normals=normals[1], single_directional=True)
    assert_close(loss, (1 - cosines[0, :4].abs()).mean())


CLOUDS = torch.zeros(2, 6, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knn_points(CLOUDS, CLOUDS, torch.tensor([9, 1])), "lengths must be from 0 to 6"),
        (lambda: knn_points(CLOUDS, CLOUDS, norm=3), "norm must be 1 or 2"),
        (lambda: knn_points(CLOUDS, CLOUDS[:1]), "queries must have shape"),
        (lambda: ball_query(CLOUDS[0], CLOUDS), "p1 must have 3 dimensions"),
        (lambda: sample_farthest_points(CLOUDS, K=[1]), "K must be one number or 2"),
        (lambda: chamfer_distance(CLOUDS, CLOUDS, point_reduction=None), "batch_reduction must be"),
        (lambda: chamfer_distance(CLOUDS, CLOUDS, weights=-torch.ones(2)), "none negative"),
    ],
)
def test_bad_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("flaw", [torch.nan, torch.inf])
@pytest.mark.parametrize("rows", [slice(None), slice(2, 3)])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "options",
    [{}, {"norm": 1}, {"single_directional": True}, {"point_reduction": "max"}],
)
def test_a_diverged_cloud_has_no_finite_loss(torch_device, flaw, rows, side, options):
    clouds = [torch.rand(2, 4, 3, device=torch_device) for _ in range(2)]
    clouds[side][0, rows, 1] = flaw
    losses, _ = chamfer_distance(
        *(x.requires_grad_() for x in clouds), batch_reduction=None, **options
    )
    assert losses.isnan().tolist() == [True, False]
    losses.sum().backward()
    assert clouds[side].grad[0, rows, 1].isnan().all()
    assert clouds[side].grad[1].isfinite().all()


def test_padding_may_hold_anything(torch_device):
    x, y = (torch.rand(1, 5, 3, device=torch_device) for _ in range(2))
    expected = chamfer_distance(x[:, :3], y[:, :4], x_normals=x[:, :3], y_normals=y[:, :4])
    x[:, 3:], y[:, 4:] = torch.nan, torch.inf
    lengths = torch.tensor([3]), torch.tensor([4])
    found = chamfer_distance(x.requires_grad_(), y, *lengths, x.detach(), y)
    assert_close(found, expected)
    found[0].backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("norm", [1, 2])
def test_knn_points_gives_nan_for_a_point_that_is_not_finite(norm):
    points = torch.tensor([[[0.0], [torch.nan], [1.0], [9.0]]])
    lengths = torch.tensor([3])
    dists = knn_points(points, points, lengths, lengths, norm, K=4).dists[0]
    nan = torch.nan
    expected = [[0, 1, nan, 0], [nan, nan, nan, 0], [0, 1, nan, 0], [0, 0, 0, 0]]
    assert_close(dists, torch.tensor(expected), equal_nan=True)


def test_chamfer_distance_under_autocast(torch_device):
    dense, target = torch.nn.Linear(3, 3).to(torch_device), torch.rand(1, 9, 3).to(torch_device)
    with torch.autocast(torch_device.type, torch.bfloat16):
        predicted = dense(target)
        loss, _ = chamfer_distance(predicted, target)
    assert_close(loss, chamfer_distance(predicted.float(), target)[0])
    loss.backward()
    assert dense.weight.grad.any()
