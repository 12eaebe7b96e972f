"""Every op under `torch.func`, against plain calls and autograd."""

import pytest
import torch
import traced_cases

import nearfield as nf
from nearfield import torch as nft


def inputs_on(device, seed=0):
    return tuple(torch.tensor(x, device=device) for x in traced_cases.arrays_for(12, seed))


def smooth(results):
    return torch.cat([x.nan_to_num(posinf=0).flatten() for x in results if x.is_floating_point()])


def assert_close(found, expected):
    for array, wanted in zip(found, expected, strict=True):
        scale = wanted.nan_to_num(posinf=0).abs().max().item() if wanted.is_floating_point() else 0
        torch.testing.assert_close(array, wanted, rtol=0, atol=1e-5 * scale, equal_nan=True)


def autograd_of(function, inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(leaves), leaves, materialize_grads=True)


@pytest.mark.parametrize("program", traced_cases.ALL)
def test_grad_vjp_and_jacrev_are_those_of_autograd(torch_device, program):
    def two_sums(inputs):
        values = smooth(program(*inputs))
        return torch.stack([values.square().sum(), values.sum()])

    inputs = inputs_on(torch_device)
    rows = [autograd_of(lambda x, at=at: two_sums(x)[at], inputs) for at in range(2)]
    assert_close(torch.func.grad(lambda x: two_sums(x)[0])(inputs), rows[0])
    _, pull_back = torch.func.vjp(two_sums, inputs)
    assert_close(pull_back(torch.tensor([0.0, 1], device=torch_device))[0], rows[1])
    assert_close(torch.func.jacrev(two_sums)(inputs), map(torch.stack, zip(*rows, strict=True)))


@pytest.mark.parametrize("program", traced_cases.FIXED_SHAPES)
def test_vmap_equals_a_loop_in_results_and_gradients(torch_device, program):
    def loss(inputs):
        return smooth(program(*inputs)).square().sum()

    items = [inputs_on(torch_device, seed) for seed in range(3)]
    stacks = tuple(torch.stack(x, dim=1) for x in zip(*items, strict=True))
    results = torch.func.vmap(program, in_dims=1)(*stacks)
    inside = torch.func.vmap(torch.func.grad(loss), in_dims=1)(stacks)
    outside = autograd_of(lambda x: torch.func.vmap(loss, in_dims=1)(x).sum(), stacks)
    for at, inputs in enumerate(items):
        assert_close([x[at] for x in results], program(*inputs))
        assert_close([x[at] for x in inside], autograd_of(loss, inputs))
        assert_close([x[:, at] for x in outside], autograd_of(loss, inputs))


def test_a_write_in_place_is_mapped(torch_device):
    def marked(x, row):
        x = x.clone()
        nf.index_set(x, row, 7)
        return x

    rows = torch.tensor([2, 0], device=torch_device)
    found = torch.func.vmap(marked)(torch.zeros(2, 3, device=torch_device), rows)
    assert found.tolist() == [[0, 0, 7], [7, 0, 0]]


def test_a_layer_gives_a_gradient_for_each_sample(torch_device):
    points, _, features, *_ = inputs_on(torch_device)
    layer = nft.ContinuousConv(4, 2, 2, device=torch_device)
    near = nft.Neighborhood(points, extent=1)

    def loss(weights, x):
        return torch.func.functional_call(layer, weights, (x, near)).square().sum()

    batch, weights = traced_cases.two_of(features), dict(layer.named_parameters())
    found = torch.func.vmap(torch.func.grad(loss), (None, 0))(weights, batch)
    for at, x in enumerate(batch):
        expected = torch.autograd.grad(loss(weights, x), list(weights.values()))
        assert_close([stack[at] for stack in found.values()], expected)


def test_what_cannot_be_done_is_named():
    points = torch.stack([torch.zeros(3, 3), torch.eye(3)])
    with pytest.raises(ValueError, match=r"radius_search: under vmap .* give a capacity"):
        torch.func.vmap(lambda x: nf.radius_search(x, radius=0.5).indices)(points)
    with pytest.raises(NotImplementedError, match="devoxelize: points requires a gradient"):
        torch.func.grad(lambda x: nf.devoxelize(torch.ones(2, 2, 2, 1), x).sum())(points[0])
