"""Convolutions whose features and filters are bfloat16, which a GPU leaves in that width."""

import conv_cases
import conv_reference
import numpy as np
import pytest
import torch
from conv_cases import LENGTHS, OPS, inputs_for

import nearfield as nf

# Of the largest value: the result's own rounding, and as much again for weights and cells.
TOLERANCE = 2 * 2**-8


class Narrowing:
    """A device that takes Marked arrays as bfloat16."""

    def __init__(self, device):
        self._device = device

    def put(self, array):
        if not isinstance(array, Marked):
            return self._device.put(array)
        return nf.asarray(torch.tensor(array.values).bfloat16(), device=self._device.name)

    def put_all(self, arguments):
        return {name: self.put(value) for name, value in arguments.items()}

    def get(self, array):
        return torch.from_dlpack(nf.asarray(array, device="cpu")).float().numpy()


class Marked:
    def __init__(self, values):
        self.values = torch.tensor(values).bfloat16().float().numpy()


def check(device, op, inputs, wrt=("features", "filters"), gradient=None):
    gradient = Marked(conv_cases.out_gradient_for(inputs) if gradient is None else gradient)
    narrow = {name: Marked(inputs[name]) for name in ("features", "filters")}
    found = conv_cases.evaluate(Narrowing(device), op, inputs | narrow, gradient, list(wrt))
    wide = inputs | {name: marked.values for name, marked in narrow.items()}
    expected = conv_reference.evaluate(op, wide, gradient.values, list(wrt))
    conv_cases.assert_all_close(found, expected, TOLERANCE)
    return found


@pytest.mark.parametrize("channels", [(16, 16), (24, 40), (64, 72), (136, 32), (5, 16)])
@pytest.mark.parametrize("op", OPS)
def test_any_channels(device, rng, op, channels):
    check(device, op, inputs_for(op, rng, LENGTHS * 7, channels=channels) | {"normalize": True})


@pytest.mark.parametrize("size", [(1, 1, 1), (4, 4, 4), (5, 3, 6)])
@pytest.mark.parametrize("wrt", [["features"], ["filters"], ["features", "filters", "points"]])
def test_any_filter_and_gradients(device, rng, size, wrt):
    check(
        device, OPS[0], inputs_for(OPS[0], rng, [*LENGTHS, 700], channels=(32, 16), size=size), wrt
    )


def test_the_range_is_that_of_float32(device, rng):
    inputs = inputs_for(OPS[0], rng, LENGTHS, channels=(16, 16))
    inputs["neighbors_importance"] *= 1e-20
    inputs["features"] *= 1e30
    check(device, OPS[0], inputs)


def test_skipped_pairs_and_rows_disturb_nothing(device, rng):
    inputs = inputs_for(OPS[0], rng, LENGTHS * 2, channels=(32, 32))
    gradient = conv_cases.out_gradient_for(inputs)
    inputs["indices"][inputs["indices"] == 4] = -1
    expected = check(device, OPS[0], inputs)
    inputs["features"][4] = gradient[0] = np.nan
    narrow = {name: Marked(inputs[name]) for name in ("features", "filters")}
    for wrt in ["features", "filters"], ["filters"]:
        found = conv_cases.evaluate(
            Narrowing(device), OPS[0], inputs | narrow, Marked(gradient), wrt
        )
        conv_cases.assert_all_close(found, {name: expected[name] for name in found}, TOLERANCE)


def test_a_large_cloud_agrees_with_float32_and_repeats(torch_device):
    size = 70_000 if torch_device.type == "cuda" else 2000
    torch.manual_seed(0)
    points = torch.rand(size, 3, device=torch_device)
    radius = (6 / size) ** (1 / 3)
    found = nf.radius_search(points, radius=radius)
    shapes = (size, 64), (4, 4, 4, 64, 48), (size, 48)
    narrow = [torch.randn(shape, device=torch_device).bfloat16() for shape in shapes]

    def run(features, filters, gradient):
        leaves = features.requires_grad_(), filters.requires_grad_()
        out = nf.continuous_conv(*leaves, points, points, found, extent=2 * radius)
        return out, *torch.autograd.grad(out, leaves, gradient)

    wide = run(*(x.float() for x in narrow))
    for first, second, expected in zip(run(*narrow), run(*narrow), wide, strict=True):
        assert torch.equal(first, second)
        assert (first - expected).abs().max() <= TOLERANCE * expected.abs().max()
