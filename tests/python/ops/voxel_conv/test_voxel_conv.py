"""The convolution and its gradients, against PyTorch's dense ones."""

import numpy as np
import pytest
import torch
from checks import assert_close, assert_equal
from dense_reference import MAPS, at_sites, dense_conv, distinct_sites, on_grid, reached_sites
from hypothesis import given, settings
from hypothesis import strategies as st
from toolchain import run_python
from torch.nn import functional

import nearfield as nf

KINDS = ["submanifold", "strided", "transposed", "inverse"]


def check_layer(device, rng, kind, shape, count, channels, dtype=np.float32, **window):
    sites = inputs = distinct_sites(rng, count, shape)
    if kind == "submanifold":
        kernel_map = nf.submanifold_map(device.put(sites), shape=shape, **window)
        outputs, in_shape = sites, shape
    else:
        forward = "strided" if kind == "inverse" else kind
        kernel_map = MAPS[forward](device.put(sites), shape=shape, batch_size=3, **window)
        (outputs, out_shape), in_shape = reached_sites(sites, shape, forward, **window), shape
        assert_equal(device.get(kernel_map.coordinates), outputs)
        assert kernel_map.shape == out_shape
        if kind == "inverse":
            kernel_map, inputs, outputs, in_shape = kernel_map.inverse(), outputs, sites, out_shape
    shapes = (len(inputs), channels[0]), (kernel_map.num_cells, *channels)
    arrays = [rng.standard_normal(x).astype(dtype) for x in (*shapes, channels[1])]
    gradient = rng.standard_normal((len(outputs), channels[1])).astype(dtype)

    features, filters, bias = leaves = [torch.tensor(x).double().requires_grad_() for x in arrays]
    grid = dense_conv(on_grid(features, inputs, in_shape), filters, kind, **window)
    grid = functional.pad(grid, (0, max(shape)) * len(shape))  # for sites beyond the last window
    expected = at_sites(grid, outputs) + bias
    expected = [expected.detach(), *torch.autograd.grad(expected, leaves, torch.tensor(gradient))]

    features, filters, bias = map(device.put, arrays)
    out = nf.voxel_conv(features, filters, kernel_map, bias=bias)
    gradients = nf.voxel_conv_gradients(
        device.put(gradient), features, filters, kernel_map, wrt=["features", "filters", "bias"]
    )
    tolerance = {np.float16: 2**-10, np.float32: 1e-5, np.float64: 1e-13}[dtype]
    for found, wanted in zip([out, *gradients.values()], expected, strict=True):
        assert device.get(found).dtype == dtype
        assert_close(device.get(found), wanted.numpy(), tolerance)


@st.composite
def layers(draw):
    kind, axes = draw(st.sampled_from(KINDS)), draw(st.integers(1, 3))

    def each(values):
        return tuple(draw(st.sampled_from(values)) for _ in range(axes))

    window = {"kernel_size": each([1, 3, 5]), "dilation": each([1, 1, 2])}
    if kind != "submanifold":
        window |= {
            "kernel_size": each([1, 2, 3]),
            "stride": each([1, 2, 3]),
            "padding": each([0, 1]),
        }
    return {"kind": kind, "shape": each([5, 6, 9]), **window}


@settings(max_examples=40)
@given(layer=layers(), count=st.sampled_from([0, 7, 300]))
def test_any_window_equals_a_dense_layer(device, layer, count):
    check_layer(device, np.random.default_rng(count), count=count, channels=(5, 7), **layer)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [(1, 1), (3, 32), (6, 17), (48, 96), (263, 9), (26, 70)])
def test_any_width_and_dtype(device, rng, dtype, channels):
    check_layer(device, rng, "submanifold", (7, 8, 9), 601, channels, dtype, kernel_size=3)


@pytest.mark.parametrize("size", [2, 7])
def test_other_kernels_on_many_voxels(device, rng, size):
    kind, window = ("strided", {"stride": 2}) if size == 2 else ("submanifold", {})
    check_layer(device, rng, kind, (190, 170), 30_000, (3, 4), kernel_size=size, **window)


def small_layer(rng, dtype=np.float32, rows=300):
    sites = distinct_sites(rng, rows, (6, 7, 8))
    shapes = {"features": (rows, 5), "filters": (27, 5, 11), "residual": (rows, 11)}
    shapes |= {"scale": 11, "bias": 11}
    return sites, {name: rng.standard_normal(x).astype(dtype) for name, x in shapes.items()}


@pytest.mark.parametrize("slope", [0, 0.1, 1])
def test_the_epilogue(device, rng, slope):
    sites, arrays = small_layer(rng)
    kernel_map, on_device = nf.submanifold_map(device.put(sites)), device.put_all(arrays)
    plain = device.get(nf.voxel_conv(on_device["features"], on_device["filters"], kernel_map))
    expected = plain.astype(np.float64) * arrays["scale"] + arrays["bias"] + arrays["residual"]

    out = nf.voxel_conv(kernel_map=kernel_map, negative_slope=slope, **on_device)

    assert_close(device.get(out), np.where(expected < 0, slope * expected, expected), 1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("names", ["mean", "variance", "mean variance scale bias"])
def test_a_batch_norm_is_folded(device, rng, dtype, names):
    sites, arrays = small_layer(rng)
    operands = (
        *device.put_all({x: arrays[x] for x in ("features", "filters")}).values(),
        nf.submanifold_map(device.put(sites)),
    )
    given = {name: rng.uniform(0.5, 2, 11).astype(dtype) for name in names.split()}
    norm = {"mean": 0, "variance": 0.75, "scale": 1, "bias": 0}
    norm |= {name: x.astype(np.float64) for name, x in given.items()}
    plain = device.get(nf.voxel_conv(*operands)).astype(np.float64)
    normed = (plain - norm["mean"]) / np.sqrt(norm["variance"] + 0.25)

    out = nf.voxel_conv(*operands, epsilon=0.25, **device.put_all(given))

    assert_close(device.get(out), normed * norm["scale"] + norm["bias"], 1e-6)


@pytest.mark.parametrize("channels", [(5, 11), (64, 96)])
def test_float32_filters_are_rounded_for_narrow_features(device, rng, channels):
    sites = distinct_sites(rng, 900, (9, 9, 9))
    kernel_map = nf.submanifold_map(device.put(sites))
    features, gradient = (rng.normal(size=(900, x)).astype(np.float16) for x in channels)
    filters = rng.normal(size=(27, *channels)).astype(np.float32)

    def results(dtype, weights):
        given = [device.put(x) for x in (gradient.astype(dtype), features.astype(dtype), weights)]
        found = nf.voxel_conv_gradients(*given, kernel_map)
        found["out"] = nf.voxel_conv(*given[1:], kernel_map)
        return {name: device.get(x) for name, x in found.items()}

    mixed, narrow = results(np.float16, filters), results(np.float16, filters.astype(np.float16))

    assert_equal(mixed["out"], narrow["out"])
    assert_equal(mixed["features"], narrow["features"])
    assert mixed["filters"].dtype == np.float32
    assert_close(mixed["filters"], results(np.float64, filters.astype(np.float64))["filters"])


def test_bfloat16_is_summed_in_float32(torch_device, rng):
    sites, arrays = small_layer(rng)
    kernel_map = nf.submanifold_map(torch.tensor(sites, device=torch_device))
    narrow = {name: torch.tensor(x, device=torch_device).bfloat16() for name, x in arrays.items()}
    out = nf.voxel_conv(kernel_map=kernel_map, **narrow)
    exact = nf.voxel_conv(kernel_map=kernel_map, **{name: x.double() for name, x in narrow.items()})
    torch.testing.assert_close(out.double(), exact, rtol=2**-8, atol=1e-5)
    assert out.dtype == torch.bfloat16


def test_a_nan_reaches_only_its_neighbours(device, rng):
    sites, arrays = small_layer(rng)
    arrays["features"][0] = np.nan
    features, filters = device.put(arrays["features"]), device.put(arrays["filters"])
    out = nf.voxel_conv(features, filters, nf.submanifold_map(device.put(sites)), negative_slope=0)
    near = (abs(sites - sites[0]) <= (0, 1, 1, 1)).all(1)
    assert_equal(np.isnan(device.get(out)).any(1), near)


def test_the_threads_change_no_bit(rng):
    sites = distinct_sites(rng, 20_000, (30, 30, 30))
    features, filters = rng.random((20_000, 9), np.float32), rng.random((27, 9, 9), np.float32)
    before, results = nf.get_num_threads(), []
    try:
        for threads in (1, 3, 8):
            nf.set_num_threads(threads)
            kernel_map = nf.submanifold_map(sites)
            gradients = nf.voxel_conv_gradients(features, features, filters, kernel_map)
            results.append([nf.voxel_conv(features, filters, kernel_map), *gradients.values()])
    finally:
        nf.set_num_threads(before)
    np.testing.assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize("kind", ["submanifold", "strided", "inverse"])
def test_all_gradients_of_two_orders_with_repeats_and_padding(torch_device, rng, kind):
    sites = torch.tensor(rng.integers(0, 3, (12, 3), np.int32), device=torch_device)
    sites[:, 0] = torch.tensor([0] * 10 + [-1] * 2)
    kernel_map = nf.submanifold_map(sites)
    if kind != "submanifold":
        kernel_map = nf.strided_map(sites, kernel_size=3, stride=2, padding=1, capacity=6)
        kernel_map = kernel_map.inverse() if kind == "inverse" else kernel_map
    shapes = (kernel_map.num_inputs, 2), (9, 2, 2), 2, 2, (kernel_map.num_outputs, 2), 2
    leaves = [
        torch.tensor(rng.normal(size=x), device=torch_device).requires_grad_() for x in shapes
    ]

    def layer(features, filters, bias, scale=None, residual=None, mean=None):
        options = {"bias": bias, "scale": scale, "residual": residual, "mean": mean}
        options["variance"] = None if mean is None else mean.new_tensor([0.5, 3])
        slope = None if scale is None else 0.2
        return nf.voxel_conv(features, filters, kernel_map, negative_slope=slope, **options) ** 2

    for inputs in (leaves[:3], leaves[:5], leaves):
        assert torch.autograd.gradcheck(layer, inputs)
        assert torch.autograd.gradgradcheck(layer, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_narrows_the_factors(torch_device, rng, dtype):
    sites, arrays = small_layer(rng)
    kernel_map = nf.submanifold_map(torch.tensor(sites, device=torch_device))
    leaves = {
        name: torch.tensor(x, device=torch_device).requires_grad_() for name, x in arrays.items()
    }
    with torch.autocast(torch_device.type, dtype):
        out = nf.voxel_conv(kernel_map=kernel_map, **leaves)
    narrowed = {name: leaves[name].to(dtype) for name in ("features", "filters", "residual")}
    assert torch.equal(out, nf.voxel_conv(kernel_map=kernel_map, **leaves | narrowed))
    assert out.dtype == dtype
    out.sum().backward()
    assert {x.grad.dtype for x in leaves.values()} == {torch.float32}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (
            {"features": np.ones((9, 5), "f4")},
            ValueError,
            r"features must have shape \(.*300.*kernel_map",
        ),
        ({"filters": np.ones((8, 5, 11), "f4")}, ValueError, r"filters must have shape \(.*27"),
        ({"filters": np.ones((27, 5, 11))}, TypeError, "filters must have"),
        ({"bias": np.ones(3, "f4")}, ValueError, "bias must have shape"),
        ({"negative_slope": -1}, ValueError, "negative_slope must be finite and at least 0"),
        ({"kernel_map": np.ones(3)}, TypeError, "kernel_map must be a KernelMap, got ndarray"),
    ],
)
def test_bad_arguments_are_named(rng, changes, error, message):
    sites, arrays = small_layer(rng)
    with pytest.raises(error, match=f"^voxel_conv: {message}"):
        nf.voxel_conv(**{"kernel_map": nf.submanifold_map(sites), **arrays, **changes})


def test_a_forward_only_map_gives_no_gradient(rng):
    sites, arrays = small_layer(rng)
    kernel_map = nf.submanifold_map(sites, forward_only=True)
    with pytest.raises(ValueError, match="kernel_map must not be forward_only"):
        nf.voxel_conv_gradients(
            arrays["residual"], arrays["features"], arrays["filters"], kernel_map
        )


def test_pytorchs_threads_give_the_same_bits_and_survive_a_fork():
    code = """
        import os, signal, numpy as np, torch, nearfield as nf
        torch.set_num_threads(3)
        sites = np.int32(np.argwhere(np.ones((1, 20, 30, 40))))
        arrays = np.random.rand(len(sites), 8), np.random.rand(27, 8, 8)
        expected = nf.voxel_conv(*arrays, nf.submanifold_map(sites))
        torch.ones(1 << 20).sum()

        def same(threads):
            nf.set_num_threads(threads)
            kernel_map = nf.submanifold_map(torch.from_numpy(sites))
            out = nf.voxel_conv(*map(torch.from_numpy, arrays), kernel_map)
            return np.array_equal(out.numpy(), expected)

        def in_a_child():
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(0 if same(2) else 1)
            return os.wait()[1] == 0

        print(in_a_child(), *map(same, (2, 3, 5)), in_a_child())
    """
    assert run_python(code).split() == ["True"] * 5
