"""What caches or saves data is safe from later changes to it, and keeps its gradient."""

import contextlib
import copy

import numpy as np
import pytest
import torch
from toolchain import needs_whole_graphs
from torch.utils.checkpoint import checkpoint

import nearfield as nf
from nearfield import torch as nft

LAYERS = [nft.ContinuousConv, nft.ContinuousConvTranspose, nft.SparseConv, nft.SparseConvTranspose]


@pytest.fixture(autouse=True)
def on_device(torch_device):
    torch.manual_seed(5)
    with torch_device:
        yield


def neighborhood(kind, points):
    if "Sparse" in kind.__name__:
        return nft.VoxelNeighborhood(points, kernel_size=3, voxel_size=0.2)
    return nft.Neighborhood(points, extent=0.6)


def step(layer, features, near):
    features = features.detach().requires_grad_()
    out = layer(features, near)
    return out, *torch.autograd.grad(out.square().sum(), [features, layer.kernel])


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def under_inference(points, near):
    with torch.inference_mode():
        points.uniform_()


def through_attributes(points, near):
    for tensor in (near.points, near.centers, near.neighbors.indices, near.neighbors.splits):
        tensor.data.zero_()
    if isinstance(near, nft.VoxelNeighborhood):
        near.kernel_index.zero_()


def by_assignment(points, near):
    own = ["extent"] if isinstance(near, nft.Neighborhood) else ["kernel_index", "kernel_size"]
    for name in ("points", "centers", "neighbors", *own):
        with pytest.raises(AttributeError):
            setattr(near, name, getattr(near, name))


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda points, near: points.uniform_(),
        lambda points, near: points.data.uniform_(),
        under_inference,
        through_attributes,
        by_assignment,
    ],
)
def test_a_neighborhood_never_changes(kind, used_before, change):
    points, features, layer = torch.rand(50, 3), torch.rand(50, 2), kind(2, 3, 3)
    expected = step(layer, features, neighborhood(kind, points.clone()))
    near = neighborhood(kind, points)
    if used_before:
        step(layer, features, near)
    change(points, near)
    assert_same(step(layer, features, near), expected)


@pytest.mark.parametrize("kind", LAYERS[:2])
@pytest.mark.parametrize("search", [{"radius": 0.3}, {"k": 4}])
def test_a_neighborhood_owns_the_list_and_the_extents_that_it_is_given(kind, search):
    points, centers, extent = torch.rand(50, 3), torch.rand(20, 3), torch.rand(20, 3) + 0.5
    found = (nf.knn if "k" in search else nf.radius_search)(points, centers, **search)
    near = nft.Neighborhood(points, centers, extent=extent, neighbors=found)
    layer, features = kind(1, 2, 3), torch.rand(50 if kind is nft.ContinuousConv else 20, 1)
    expected = step(layer, features, near)
    for tensor in (found.indices, centers, extent, near.extent):
        tensor.data.fill_(1)
    assert_same(step(layer, features, near), expected)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_gradients_reach_the_points_of_a_neighborhood_made_in_any_mode(mode):
    points, centers = torch.rand(30, 3, requires_grad=True), torch.rand(9, 3, requires_grad=True)
    layer, features = nft.ContinuousConv(2, 2, 3, bias=False), torch.rand(30, 2)
    with mode():
        near = nft.Neighborhood(points, centers, extent=0.8)
    plain = nf.continuous_conv(features, layer.kernel, points, centers, near.neighbors, extent=0.8)
    expected = torch.autograd.grad(plain.sum(), [points, centers])
    for twin in (near, copy.copy(near)):
        assert_same(torch.autograd.grad(layer(features, twin).sum(), [points, centers]), expected)


def test_a_copy_of_an_index_passes_gradients_on():
    points = torch.rand(30, 3, requires_grad=True)
    found = copy.copy(nf.SpatialIndex(points)).knn(k=2), nf.knn(points, k=2)
    assert_same(*(torch.autograd.grad(x.distances.sum(), points) for x in found))


@pytest.mark.parametrize("make", [nf.SpatialIndex, lambda x: nft.Neighborhood(x, extent=0.8)])
def test_a_deep_copy_passes_gradients_to_the_deep_copy_of_the_points(make):
    def gradient(held, points):
        out = held.knn(k=2).distances if make is nf.SpatialIndex else layer(features, held)
        return torch.autograd.grad(out.sum(), points)

    layer, features = nft.ContinuousConv(2, 2, 3), torch.rand(30, 2)
    points = torch.rand(30, 3, requires_grad=True)
    both = make(points), points
    assert_same(gradient(*copy.deepcopy(copy.deepcopy(both))), gradient(*both))
    with pytest.raises(RuntimeError, match="graph leaves"):
        copy.deepcopy(make(2 * points))


def test_the_distances_of_a_neighborhood_have_a_gradient():
    points = torch.rand(30, 3, requires_grad=True)
    near = nft.Neighborhood(points, extent=0.6, return_distances=True)
    found = near.neighbors, nf.radius_search(points, radius=0.3)
    assert_same(*(torch.autograd.grad(x.distances.sum(), points) for x in found))


@needs_whole_graphs
def test_an_exported_program_tells_points_from_centres():
    layer, features, (points, centers) = (
        nft.ContinuousConv(2, 2, 3),
        torch.rand(30, 2),
        torch.rand(2, 30, 3),
    )
    own, other = (nft.Neighborhood(points, x, extent=0.6, capacity=400) for x in (None, centers))
    exported = torch.export.export(layer, (features, own)).module()
    assert_same(exported(features, other), layer(features, other))


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("made_under", [contextlib.nullcontext, torch.inference_mode])
def test_training_goes_on_after_inference(kind, made_under):
    points, features, layer = torch.rand(50, 3), torch.rand(50, 2), kind(2, 3, 3)
    with made_under():
        near = neighborhood(kind, points.clone())
    with torch.inference_mode():
        layer(features, near)
    assert_same(step(layer, features, near), step(layer, features, neighborhood(kind, points)))


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("reentrant", [False, True])
def test_layers_under_activation_checkpointing(kind, reentrant):
    layer, near = kind(2, 3, 3), neighborhood(kind, torch.rand(50, 3))
    features = torch.rand(50, 2, requires_grad=True)
    checkpoint(layer, features, near, use_reentrant=reentrant).square().sum().backward()
    assert_same((features.grad, layer.kernel.grad), step(layer, features, near)[1:])


@pytest.mark.parametrize("kind", LAYERS[:2])
def test_a_list_of_ones_own_in_a_dense_batch(kind):
    points, features, layer = torch.rand(2, 10, 3), torch.rand(2, 10, 2), kind(2, 3, 3)
    found = nf.radius_search(points, radius=0.5)
    lists = found, nf.Neighbors(found.indices, found.splits)
    nears = [nft.Neighborhood(points, extent=1.0, neighbors=x) for x in lists]
    assert_same(*(step(layer, features, near) for near in nears))


def programs():
    """Each takes a leaf and a list, of whose arrays its backward pass reads those named."""
    points, filters, box = torch.rand(40, 3), torch.rand(2, 2, 2, 3, 2), [1, 1, 1]

    def convolve(op):
        return lambda x, found: op(x, filters, points, points, found, extent=0.6)

    def sparse(x, found):
        return nf.sparse_conv(x, filters, found, found.indices.flatten() % 8)

    def vectors(x, found):
        return nf.pair_vectors(x, None, found, box=None if found.shifts is None else box)

    near = {"radius": 0.3}
    return points, [
        (convolve(nf.continuous_conv), near, ["indices", "splits"]),
        (convolve(nf.continuous_conv_transpose), near, ["indices", "splits"]),
        (convolve(nf.continuous_conv), {"k": 3}, ["indices"]),
        (sparse, near, ["indices", "splits"]),
        (vectors, near, ["indices", "splits"]),
        (vectors, {"k": 3, "box": box}, ["indices", "shifts"]),
        (lambda x, found: nf.gather(x, found.indices), near, ["indices"]),
    ]


def searched(points, options):
    return (nf.knn if "k" in options else nf.radius_search)(points, **options)


def test_backward_notices_a_changed_list():
    points, cases = programs()
    for program, options, names in cases:
        for name in names:
            found = searched(points, options)
            out = program(points.clone().requires_grad_(), found)
            getattr(found, name).zero_()
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                out.sum().backward()


@pytest.mark.parametrize("name", ["indices", "splits", "shifts"])
def test_the_gradient_of_distances_notices_a_changed_list(name):
    found = nf.radius_search(torch.rand(40, 3, requires_grad=True), radius=0.3, box=[1, 1, 1])
    getattr(found, name).zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        found.distances.sum().backward()


def test_backward_keeps_a_copy_of_what_has_no_version_counter():
    points, cases = programs()
    leaf = points.clone().requires_grad_()
    for program, options, names in cases:
        expected = torch.autograd.grad(
            program(leaf, searched(points, options)).square().sum(), leaf
        )
        with torch.inference_mode():
            of_inference = searched(points, options)
        for found in (of_inference, searched(nf.asarray(points), options)):
            if isinstance(found.indices, nf.Tensor) and program.__name__ == "sparse":
                continue  # nf.Tensor has no arithmetic.
            out = program(leaf, found)
            with torch.inference_mode():
                for name in names:
                    nf.index_set(getattr(found, name), ..., 0)
            assert_same(torch.autograd.grad(out.square().sum(), leaf), expected)


@pytest.mark.parametrize("kind", [np.asarray, nf.asarray])
def test_backward_keeps_a_copy_of_another_frameworks_queries(kind):
    points, queries = torch.rand(40, 3, device="cpu", requires_grad=True), np.ones((5, 3), "f4")
    expected = torch.autograd.grad(nf.knn(points, queries, k=2).distances.sum(), points)
    found = nf.knn(points, kind(queries), k=2)
    queries[:] = 0
    assert_same(torch.autograd.grad(found.distances.sum(), points), expected)


@pytest.mark.parametrize("low", [torch.bfloat16, torch.float16])
def test_16_bit_points_go_with_float32_ones(low):
    def results(points, queries):
        found = nf.knn(points, queries, k=2)
        out = nf.continuous_conv(torch.ones(30, 1), filters, points, queries, found, extent=1)
        boxes = [torch.cat([x, x, x[:, :1]], 1).detach() for x in (points, queries)]
        return [
            found.distances,
            nf.pair_vectors(points, queries, found),
            out,
            nf.ball_query(points, queries, radius=0.3, nsample=3),
            nf.box_iou(*boxes),
            nf.points_in_boxes(points, boxes[1], 2)[0],
        ]

    narrow, wide = torch.rand(30, 3).to(low).requires_grad_(), torch.rand(30, 3)
    filters = torch.rand(2, 2, 2, 1, 1)
    assert_same(results(wide, narrow), results(wide, narrow.float()))
    found, expected = results(narrow, wide), results(narrow.float(), wide)
    assert_same(found, expected)
    assert_same(*(torch.autograd.grad(x[0].sum(), narrow) for x in (found, expected)))
