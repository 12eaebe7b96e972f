"""Imports, indexes and neighbourhoods on other streams than the one that made them."""

import numpy as np
import pytest
import torch
from toolchain import needs_cuda

import nearfield as nf
from nearfield import torch as nft

pytestmark = needs_cuda

LAYERS = [nft.ContinuousConv, nft.ContinuousConvTranspose, nft.SparseConv, nft.SparseConvTranspose]


def hold_up_stream():
    """Whatever follows on the current stream is still queued when the host has moved on."""
    torch.cuda._sleep(200_000_000)


def litter(*shapes):
    """Writes over freed memory of the current stream."""
    return [torch.full(shape, 7.0, device="cuda") for shape in shapes for _ in range(8)]


@pytest.mark.parametrize("framework", ["torch", "cupy"])
@pytest.mark.parametrize(
    "read",
    [
        lambda x: nf.from_dlpack(x, copy=True),
        lambda x: nf.index_get(nf.asarray(x), ..., check=False),
        lambda x: nf.index_get(nf.from_dlpack(x.__dlpack__(stream=1))[::1], ..., check=False),
    ],
)
def test_an_import_outlives_the_work_on_it(framework, read):
    xp = pytest.importorskip(framework)
    on_gpu = {"device": "cuda"} if xp is torch else {}
    side = (
        torch.cuda.stream(torch.cuda.Stream()) if xp is torch else xp.cuda.Stream(non_blocking=True)
    )
    for _ in range(2):  # The first round loads the kernels, which waits.
        with side:
            x = xp.full((100_000,), 1.0, **on_gpu)
        hold_up_stream()
        with side:
            found = read(x)
            del x
            others = [xp.full((100_000,), 7.0, **on_gpu) for _ in range(4)]
        assert (found.numpy() == 1).all()
        del others


def test_an_index_outlives_its_searches():
    points, queries = torch.rand(5000, 3, device="cuda"), torch.rand(300, 3, device="cuda")
    expected, side = nf.knn(points, queries, k=3).indices, torch.cuda.Stream()
    for _ in range(2):
        index = nf.SpatialIndex(points)
        with torch.cuda.stream(side):
            hold_up_stream()
            found = index.knn(queries, k=3).indices
        del index
        litter((5000, 3), (5100, 4), (2000,))
        torch.cuda.synchronize()
        assert torch.equal(found, expected)


def neighborhood(kind, points):
    if "Sparse" in kind.__name__:
        return nft.VoxelNeighborhood(points, kernel_size=3, voxel_size=0.1)
    return nft.Neighborhood(points, extent=0.3, capacity=60_000)


def step(layer, features, near):
    features = features.detach().requires_grad_()
    out = layer(features, near)
    return out.detach(), *torch.autograd.grad(out.square().sum(), features)


def case(kind):
    layer = kind(8, 8, 3, device="cuda").requires_grad_(False)
    return layer, torch.rand(1000, 8, device="cuda"), torch.rand(1000, 3, device="cuda")


@pytest.mark.parametrize("kind", LAYERS)
def test_a_neighborhood_on_two_streams(kind):
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    for _ in range(2):
        layer, features, points = case(kind)
        expected = step(layer, features, neighborhood(kind, points))
        torch.cuda.synchronize()
        with torch.cuda.stream(first):
            hold_up_stream()
            near = neighborhood(kind, points)
            hold_up_stream()
            results = [step(layer, features, near)]
        with torch.cuda.stream(second):
            results.append(step(layer, features, near))
            hold_up_stream()
            results.append(step(layer, features, near))
        del near
        with torch.cuda.stream(first):
            litter((1000, 3), (2002,), (60_000,))
        torch.cuda.synchronize()
        torch.testing.assert_close(results, [expected] * 3, rtol=0, atol=0)


def test_what_a_graph_has_derived_stays_in_the_graph():
    layer, features, points = case(nft.ContinuousConv)
    outside, stream = neighborhood(nft.ContinuousConv, points), torch.cuda.Stream()
    expected = layer(features, neighborhood(nft.ContinuousConv, points))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        fixed, inside = layer(features, outside), neighborhood(nft.ContinuousConv, points)
    with torch.cuda.stream(stream):
        assert torch.equal(layer(features, outside), expected)
        for _ in range(2):
            points.uniform_()
            graph.replay()
            assert torch.equal(fixed, expected)
            moved = layer(features, neighborhood(nft.ContinuousConv, points))
            assert torch.equal(layer(features, inside), moved)
            np.testing.assert_array_equal(inside.points.cpu(), points.cpu())


def test_each_graph_derives_its_own():
    layer, features, points = case(nft.ContinuousConvTranspose)
    layer(features, neighborhood(nft.ContinuousConv, points))
    search, first, second = (torch.cuda.CUDAGraph() for _ in range(3))
    with torch.cuda.graph(search):
        near = neighborhood(nft.ContinuousConv, points)
    for graph in (first, second):
        with torch.cuda.graph(graph):
            out = layer(features, near)
    search.replay()
    second.replay()
    assert torch.equal(out, layer(features, neighborhood(nft.ContinuousConv, points)))
