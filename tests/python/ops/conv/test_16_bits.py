"""Convolutions whose features and filters have one 16-bit type, which a GPU leaves them in."""

import conv_cases
import conv_reference
import numpy as np
import pytest
import torch
from conv_cases import LENGTHS, OPS, inputs_for

import nearfield as nf


@pytest.fixture(params=[torch.bfloat16, torch.float16], ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def narrow(device, dtype):
    return Narrowing(device, dtype)


def tolerance(dtype):
    """Of the largest value: the result's own rounding, and as much again for weights and cells."""
    return torch.finfo(dtype).eps


class Marked:
    def __init__(self, values, dtype):
        self.values = torch.tensor(values).to(dtype).float().numpy()


class Narrowing:
    """A device that takes Marked arrays in a 16-bit type."""

    def __init__(self, device, dtype):
        self._device, self.dtype = device, dtype

    def put(self, array):
        if not isinstance(array, Marked):
            return self._device.put(array)
        return nf.asarray(torch.tensor(array.values).to(self.dtype), device=self._device.name)

    def put_all(self, arguments):
        return {name: self.put(value) for name, value in arguments.items()}

    def get(self, array):
        return torch.from_dlpack(nf.asarray(array, device="cpu")).float().numpy()

    def mark(self, inputs):
        return {name: Marked(inputs[name], self.dtype) for name in ("features", "filters")}


def check(narrow, op, inputs, wrt=("features", "filters"), gradient=None):
    gradient = conv_cases.out_gradient_for(inputs) if gradient is None else gradient
    gradient, marked = Marked(gradient, narrow.dtype), narrow.mark(inputs)
    found = conv_cases.evaluate(narrow, op, inputs | marked, gradient, list(wrt))
    wide = inputs | {name: array.values for name, array in marked.items()}
    expected = conv_reference.evaluate(op, wide, gradient.values, list(wrt))
    conv_cases.assert_all_close(found, expected, tolerance(narrow.dtype))
    return found


@pytest.mark.parametrize("channels", [(16, 16), (24, 40), (64, 72), (136, 32), (5, 16)])
@pytest.mark.parametrize("op", OPS)
def test_any_channels(narrow, rng, op, channels):
    check(narrow, op, inputs_for(op, rng, LENGTHS * 7, channels=channels) | {"normalize": True})


@pytest.mark.parametrize("size", [(1, 1, 1), (4, 4, 4), (5, 3, 6)])
@pytest.mark.parametrize("wrt", [["features"], ["filters"], ["features", "filters", "points"]])
def test_any_filter_and_gradients(narrow, rng, size, wrt):
    check(
        narrow, OPS[0], inputs_for(OPS[0], rng, [*LENGTHS, 700], channels=(32, 16), size=size), wrt
    )


def test_the_range_of_bfloat16_is_that_of_float32(device, rng):
    inputs = inputs_for(OPS[0], rng, LENGTHS, channels=(16, 16))
    inputs["neighbors_importance"] *= 1e-20
    inputs["features"] *= 1e30
    check(Narrowing(device, torch.bfloat16), OPS[0], inputs)


@pytest.mark.parametrize(
    ("weights", "features", "others"), [(1e4, 1e3, 1e-6), (1e-9, 1e4, 1e2), (1e-3, 1e-5, 1e4)]
)
def test_weights_and_cells_may_leave_the_range_of_float16(device, rng, weights, features, others):
    inputs = inputs_for(OPS[0], rng, [*LENGTHS, 300], channels=(16, 16))
    # The largest weights of the long row come last.
    inputs["neighbors_importance"] *= weights * np.geomspace(1e-3, 1, len(inputs["indices"]))
    inputs["features"] *= features
    inputs["filters"] *= others
    gradient = conv_cases.out_gradient_for(inputs) * others
    check(Narrowing(device, torch.float16), OPS[0], inputs, ["filters"], gradient)


def test_skipped_pairs_and_rows_disturb_nothing(narrow, rng):
    inputs = inputs_for(OPS[0], rng, LENGTHS * 2, channels=(32, 32))
    gradient = conv_cases.out_gradient_for(inputs)
    inputs["indices"][inputs["indices"] == 4] = -1
    expected = check(narrow, OPS[0], inputs)
    inputs["features"][4] = gradient[0] = np.nan
    arguments = inputs | narrow.mark(inputs)
    for wrt in ["features", "filters"], ["filters"]:
        found = conv_cases.evaluate(narrow, OPS[0], arguments, Marked(gradient, narrow.dtype), wrt)
        wanted = {name: expected[name] for name in found}
        conv_cases.assert_all_close(found, wanted, tolerance(narrow.dtype))


def test_a_large_cloud_agrees_with_float32_and_repeats(torch_device, dtype):
    size = 70_000 if torch_device.type == "cuda" else 2000
    torch.manual_seed(0)
    points = torch.rand(size, 3, device=torch_device)
    radius = (6 / size) ** (1 / 3)
    found = nf.radius_search(points, radius=radius)
    shapes = (size, 64), (4, 4, 4, 64, 48), (size, 48)
    narrow = [torch.randn(shape, device=torch_device).to(dtype) for shape in shapes]

    def run(features, filters, gradient):
        leaves = features.requires_grad_(), filters.requires_grad_()
        out = nf.continuous_conv(*leaves, points, points, found, extent=2 * radius)
        return out, *torch.autograd.grad(out, leaves, gradient)

    wide = run(*(x.float() for x in narrow))
    for first, second, expected in zip(run(*narrow), run(*narrow), wide, strict=True):
        assert torch.equal(first, second)
        assert (first - expected).abs().max() <= tolerance(dtype) * expected.abs().max()
