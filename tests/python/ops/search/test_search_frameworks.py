"""Searches, sampling and grouping under PyTorch: gradients, graphs and memory."""

import re
import sys

import numpy as np
import pytest
import torch
from checks import scratch_of
from clouds import METRICS
from toolchain import ROOT, needs_cuda, run
from torch.autograd import gradcheck, gradgradcheck

import nearfield as nf


@pytest.fixture
def leaf(rng, torch_device):
    return lambda *shape: torch.tensor(rng.random(shape), device=torch_device, requires_grad=True)


def check_two_orders(function, *inputs):
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    ("metric", "squared"), [("l2", True), *((name, False) for name in METRICS)]
)
def test_distances(leaf, batch, metric, squared):
    options = {"metric": metric, "squared": squared}
    arrays = leaf(*batch, 9, 3), leaf(*batch, 4, 3)
    check_two_orders(lambda p, q: nf.knn(p, q, k=3, **options).distances, *arrays)
    check_two_orders(
        lambda p: nf.radius_search(p, radius=0.6, sort="index", **options).distances, arrays[0]
    )


def test_padding_and_zero_distances_give_no_nan(leaf):
    points = leaf(3, 2)
    with torch.no_grad():
        points[2] = torch.nan
    distances = nf.knn(points, k=4).distances
    (gradient,) = torch.autograd.grad(distances, points, torch.ones_like(distances))
    direction = torch.nn.functional.normalize(points[0] - points[1], dim=0)
    torch.testing.assert_close(
        gradient, torch.stack([2 * direction, -2 * direction, 0 * direction])
    )


def test_an_index_passes_gradients_to_its_points(leaf):
    check_two_orders(lambda p, q: nf.SpatialIndex(p).knn(q, k=2).distances, leaf(8, 3), leaf(3, 3))


@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 3)])
def test_forces_and_stresses(leaf, shape):
    points, change = leaf(7, 3), leaf(*shape)
    unit = 1 if len(shape) == 1 else torch.eye(3, device=points.device)
    options = {"radius": 0.9, "sort": "index", "point_splits": [0, 3, 7], "exclude_self": True}
    found = nf.radius_search(points.detach(), box=unit + 0.1 * change.detach(), **options)

    def energy(p, c):
        return (nf.pair_vectors(p, None, found, box=unit + 0.1 * c).square().sum(1) ** -0.5).sum()

    check_two_orders(energy, points, change)
    check_two_orders(
        lambda p, c: nf.radius_search(p, box=unit + 0.1 * c, **options).distances, points, change
    )


@pytest.mark.parametrize("shape", [(6,), (6, 5), (2, 6, 37)])
def test_gather_and_interpolate(leaf, rng, shape):
    features = leaf(*shape)
    indices = torch.tensor(rng.integers(-1, 6, (*shape[:-2], 7, 3)), device=features.device)
    check_two_orders(lambda f: nf.gather(f, indices, fill=3) ** 2, features)
    check_two_orders(lambda f, w: nf.interpolate(f, indices, w), features, leaf(*indices.shape))


def test_empty_inputs_give_zero_gradients(leaf):
    points, none = leaf(4, 3), leaf(0, 3)
    found = nf.knn(points, none, k=2)
    total = found.distances.sum() + nf.interpolate(points, found.indices, found.distances).sum()
    total += nf.gather(points, found.indices).sum() + nf.pair_vectors(points, none, found).sum()
    assert [g.abs().sum() for g in torch.autograd.grad(total, [points, none])] == [0, 0]


@pytest.mark.parametrize("op", ["gather", "interpolate"])
def test_100000_uses_of_one_row_sum_the_same_everywhere(rng, torch_device, op):
    upstream = torch.tensor(rng.standard_normal((100_000, 4), np.float32))

    def gradient(device):
        features = torch.ones(3, 4, device=device, requires_grad=True)
        indices = torch.ones(100_000, 1, dtype=torch.int32, device=device)
        out = (
            nf.gather(features, indices[:, 0])
            if op == "gather"
            else nf.interpolate(features, indices, indices.float())
        )
        return torch.autograd.grad(out, features, upstream.to(device))[0].cpu()

    first = gradient("cpu")
    torch.testing.assert_close(first[1], upstream.double().sum(0).float(), rtol=1e-5, atol=1e-3)
    assert all(torch.equal(gradient(torch_device), first) for _ in range(20))


def test_autocast_never_narrows_coordinates(leaf):
    points = leaf(20, 3).bfloat16()
    with torch.autocast(points.device.type, torch.bfloat16):
        found = nf.knn(points, k=3)
        out = nf.interpolate(points, found.indices, found.distances)
    assert (found.distances.dtype, out.dtype) == (torch.float32, torch.bfloat16)
    assert torch.equal(found.distances, nf.knn(points.float(), k=3).distances)
    assert torch.autograd.grad(out.sum(), points)[0].dtype == torch.bfloat16


def abstraction(points):
    centres = nf.gather(points, nf.farthest_point_sample(points, 300), check=False)
    return nf.ball_query(points, centres, radius=0.1, nsample=8), nf.knn(
        points, centres, k=3
    ).indices


@needs_cuda
@pytest.mark.parametrize("size", [1000, 40_000])
def test_a_set_abstraction_replays_in_a_cuda_graph(size):
    points, graph = torch.rand(2, size, 3, device="cuda"), torch.cuda.CUDAGraph()
    abstraction(points)
    with torch.cuda.graph(graph):
        results = abstraction(points)
    points.uniform_()
    graph.replay()
    assert all(map(torch.equal, (x.cpu() for x in results), abstraction(points.cpu())))


@needs_cuda
def test_scratch_follows_the_points():
    size = 400_000
    points = torch.rand(size, 3, device="cuda")
    for work in (
        lambda: nf.knn(points, k=16),
        lambda: nf.ball_query(points, radius=0.02, nsample=16, return_counts=True),
        lambda: nf.farthest_point_sample(points, 1000),
    ):
        assert 0 < scratch_of(work)[1] <= 64 * size


def test_the_pointnet2_example_learns(torch_device):
    output = run(
        sys.executable, ROOT / "examples/pointnet2.py", "--steps=60", f"--device={torch_device}"
    )
    assert float(re.search(r"accuracy: ([\d.]+)%", output)[1]) > 70
