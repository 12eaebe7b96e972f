"""All four convolutions and their gradients on every device, without a framework."""

import functools
from dataclasses import replace

import conv_reference
import golden
import numpy as np
import pytest
import reference
import torch
from conv_cases import (
    LENGTHS,
    OPS,
    assert_all_close,
    check,
    differentiable_in,
    evaluate,
    inputs_for,
    out_gradient_for,
)
from toolchain import needs_cuda

import nearfield as nf

every_op = pytest.mark.parametrize("op", OPS)


def random_case(op, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    dtype, rows = pick(np.float32, np.float64), pick(20, 60)
    size, channels = rng.integers(1, 6, 3), (pick(1, 3, 4, 9, 16, 33), pick(1, 3, 4, 17, 32))
    inputs = inputs_for(
        op, rng, rng.choice(LENGTHS, rows), size=size, channels=channels, dtype=dtype
    )
    for name in ("inp_importance", "out_importance", "neighbors_importance"):
        inputs[name] = pick(None, inputs[name])
    inputs["indices"][rng.random(len(inputs["indices"])) < 0.1] = -1
    inputs["indices"] = inputs["indices"].astype(pick(np.int32, np.int64))
    inputs["normalize"] = pick(False, True)
    if op.startswith("sparse"):
        inputs["kernel_index"] = inputs["kernel_index"].astype(pick("u1", "i2", "i4", "u4", "i8"))
        cells = pick(size, [-1], [size[0], -1], [1, *size])
        inputs["filters"] = inputs["filters"].reshape(*cells, *channels)
        return inputs
    # A lone pair at the rim of the window, once normalised, is beyond float32.
    window = pick(None, "poly6")
    least = 4 if window and inputs["normalize"] and dtype == np.float32 else 1.5
    owners = 40 if op.endswith("transpose") else rows
    extents = rng.uniform(least, least + 1, (pick(1, owners), pick(1, 3))).astype(dtype)
    return inputs | {
        "extent": pick(least + 0.25, extents, extents),
        "coordinate_mapping": pick(*reference.MAPPINGS),
        "interpolation": pick(*reference.INTERPOLATIONS),
        "align_corners": pick(False, True),
        "offset": pick((0, 0, 0), rng.uniform(-1, 1, 3).astype(dtype)),
        "window": window,
    }


@functools.cache
def solved_case(op, seed):
    inputs = random_case(op, seed)
    wrt = differentiable_in(inputs)
    return inputs, conv_reference.evaluate(op, inputs, out_gradient_for(inputs), wrt)


@every_op
def test_any_mix_of_options_equals_the_formula(device, op):
    for seed in range(60 if op.startswith("continuous") else 15):
        inputs, expected = solved_case(op, seed)
        found = evaluate(device, op, inputs)
        assert_all_close(found, expected, 1e-12 if found["out"].dtype == np.float64 else 1e-5)


@pytest.mark.parametrize(
    "channels", [(1, 1), (2, 7), (6, 3), (7, 3), (12, 13), (31, 16), (48, 50), (64, 3), (67, 131)]
)
def test_channel_counts(device, rng, channels):
    check(device, OPS[0], inputs_for(OPS[0], rng, LENGTHS * 6, size=(3, 2, 3), channels=channels))


@pytest.mark.parametrize("size", [(1, 1, 1), (1, 8, 8), (9, 1, 1), (6, 6, 6), (17, 16, 16)])
@pytest.mark.parametrize("op", OPS[1:3])
def test_filter_sizes(device, rng, op, size):
    check(device, op, inputs_for(op, rng, LENGTHS, size=size, channels=(3, 5)))


@every_op
def test_each_gradient_alone_has_the_same_bits(device, rng, op):
    inputs = inputs_for(op, rng, LENGTHS, channels=(9, 2)) | {"normalize": True}
    together = evaluate(device, op, inputs)
    for name in differentiable_in(inputs):
        np.testing.assert_array_equal(
            evaluate(device, op, inputs, wrt=[name])[name], together[name]
        )


@pytest.mark.parametrize(("lengths", "num_points"), [([100_000, 3], 40), ([1] * 100_000, 1)])
@pytest.mark.parametrize("op", OPS[:2])
def test_long_sums_of_one_sign_stay_accurate(device, rng, op, lengths, num_points):
    inputs = inputs_for(op, rng, lengths, num_points=num_points, size=(2, 2, 2), channels=(2, 3))
    inputs |= {name: abs(inputs[name]) for name in ("features", "filters")}
    check(device, op, inputs | {"extent": 4}, abs(out_gradient_for(inputs)))


def test_more_rows_than_fit_one_slice(device, rng):
    inputs = inputs_for(OPS[0], rng, [0] * 3300, size=(8, 8, 8), channels=(4, 2), dtype=np.float64)
    lengths = rng.random(3300) < 0.05
    inputs |= {"splits": np.cumsum([0, *lengths]), "indices": rng.integers(0, 40, lengths.sum())}
    check(device, OPS[0], inputs | {"neighbors_importance": None})


@every_op
def test_the_same_bits_on_any_number_of_threads(device, rng, op):
    inputs = inputs_for(op, rng, [9] * 6000, num_points=3000, size=(3, 3, 3), channels=(4, 5))
    inputs["indices"][::3] = 7
    before, runs = nf.get_num_threads(), []
    for threads in (1, 2, 5):
        nf.set_num_threads(threads)
        runs.append(evaluate(device, op, inputs | {"normalize": True}))
    nf.set_num_threads(before)
    np.testing.assert_equal(runs[1:], runs[:-1])


@every_op
def test_a_dense_batch_equals_its_clouds_side_by_side(device, rng, op):
    flat = inputs_for(op, rng, LENGTHS * 3, num_points=30) | {"normalize": True}
    local = flat["indices"] % 10
    flat["indices"] = local + 10 * np.repeat(np.arange(3), sum(LENGTHS))
    if "extent" in flat:
        flat["extent"] = rng.uniform(1.5, 3, (30 if op.endswith("transpose") else 27, 1))
        flat["extent"] = np.float32(flat["extent"])
    expected = check(device, op, flat)

    dense = flat | {"indices": local}
    for name in {*differentiable_in(flat)} - {"filters", "neighbors_importance"}:
        dense[name] = flat[name].reshape(3, -1, *flat[name].shape[1:])
    found = evaluate(device, op, dense, out_gradient_for(flat).reshape(3, 9, -1))
    assert (found["out"].shape, found["features"].shape) == ((3, 9, 6), (3, 10, 5))
    assert_all_close({name: found[name].reshape(expected[name].shape) for name in found}, expected)


@pytest.mark.parametrize("op", OPS[:2])
def test_float64_points_go_with_float32_features(device, rng, op):
    inputs = inputs_for(op, rng, LENGTHS)
    check(device, op, inputs | {n: np.float64(inputs[n]) + 5e6 for n in ("points", "out_points")})


@pytest.mark.parametrize("wide", [np.float16, np.float64])
def test_each_gradient_has_the_dtype_of_its_argument(device, rng, wide):
    inputs = inputs_for(OPS[0], rng, LENGTHS, dtype=np.float16)
    inputs |= {name: wide(inputs[name]) for name in ("features", "filters")}
    found, wrt = evaluate(device, OPS[0], inputs), differentiable_in(inputs)
    assert [found[name].dtype for name in wrt] == [inputs[name].dtype for name in wrt]
    expected = conv_reference.evaluate(OPS[0], inputs, out_gradient_for(inputs), wrt)
    assert_all_close(found, expected, 2**-11)


@pytest.mark.parametrize("channels", [(4, 8), (32, 3), (24, 32)])
@pytest.mark.parametrize("op", OPS[:2])
def test_non_finite_points_and_their_values_disturb_nothing(device, rng, op, channels):
    inputs = inputs_for(op, rng, LENGTHS * 2, channels=channels) | {"normalize": True}
    gradient, without = out_gradient_for(inputs), inputs["indices"].copy()
    without[without == 4] = without[inputs["splits"][5] : inputs["splits"][6]] = -1
    expected = check(device, op, inputs | {"indices": without})

    inputs["points"][4, 1] = inputs["features"][4] = inputs["inp_importance"][4] = np.nan
    inputs["out_points"][5, 0] = gradient[5] = inputs["out_importance"][5] = np.inf
    assert_all_close(evaluate(device, op, inputs, gradient), expected)


@pytest.mark.parametrize("mapping", list(reference.MAPPINGS))
@pytest.mark.parametrize("interpolation", reference.INTERPOLATIONS)
def test_positions_on_kinks_and_far_away_have_finite_gradients(device, rng, mapping, interpolation):
    inputs = inputs_for(OPS[0], rng, [28] * 28, num_points=28, size=(3, 1, 4))
    lattice = np.float32([*np.indices((3, 3, 3)).reshape(3, -1).T, [1e18, 0, 0]])
    inputs |= {"points": lattice, "out_points": lattice, "indices": np.tile(np.arange(28), 28)}
    inputs |= {"extent": 4, "coordinate_mapping": mapping, "interpolation": interpolation}
    found = evaluate(device, OPS[0], inputs | {"window": "poly6", "normalize": True})
    assert all(np.isfinite(value).all() and value.any() for value in found.values())


@every_op
def test_weights_that_sum_to_zero_are_not_normalised(device, rng, op):
    pairs = np.arange(8)
    lengths, indices = ([1] * 8, pairs // 2) if op.endswith("transpose") else ([2] * 4, pairs)
    inputs = inputs_for(op, rng, lengths, num_points=8) | {"indices": indices, "normalize": True}
    check(device, op, inputs | {"neighbors_importance": np.float32([2, -2] * 4)})


@pytest.mark.parametrize(
    ("lengths", "num_points", "channels"),
    [([], 5, (3, 4)), ([0, 0], 0, (32, 3)), ([0], 5, (3, 4)), ([2], 5, (0, 4)), ([2], 5, (3, 0))],
)
@every_op
def test_empty_input_gives_zeros(device, rng, op, lengths, num_points, channels):
    inputs = inputs_for(op, rng, lengths, num_points=num_points, channels=channels)
    found = evaluate(device, op, inputs | {"normalize": True})
    for name, like in (inputs | {"out": out_gradient_for(inputs)}).items():
        if name in found:
            np.testing.assert_array_equal(found[name], np.zeros_like(like), strict=True)


@every_op
def test_unchecked_entries_are_skipped_and_never_followed(device, rng, op):
    inputs = inputs_for(op, rng, [6, 6, 0]) | {"normalize": True, "indices": np.arange(12) % 3}
    bad = {name: value.copy() for name, value in inputs.items() if name.endswith(("ices", "index"))}
    inputs["indices"][[1, 2, 7, 9, 10, 11]] = -1
    bad["indices"][[1, 2, 7, 9]] = [40, -(2**40), 2**32 + 1, -1]
    if op.startswith("sparse"):
        bad["indices"][[1, 2]], bad["kernel_index"][[1, 2]] = 3, [64, -(2**32)]
    bad |= {"splits": np.array([-(2**62), 6, 10, 10]), "check": False}
    assert_all_close(evaluate(device, op, inputs | bad), check(device, op, inputs))


@every_op
def test_golden_values(device, shared, op):
    cases = golden.cases(shared, op)
    assert len(cases) == (18 if op.startswith("sparse") else 78)
    ours = {"inp_features": "features", "inp_positions": "points", "out_positions": "out_points"}
    ours |= {"neighbors_index": "indices", "neighbors_row_splits": "splits", "extents": "extent"}
    ours |= {"neighbors_kernel_index": "kernel_index", "expected": "out"}
    ours |= {"expected_filters_grad": "filters", "expected_inp_features_grad": "features"}
    for case in cases:
        inputs, expected = {}, {}
        for name, value in case.items():
            off = name.endswith("importance") and value.size == 0
            if not off and not name.startswith("inp_neighbors"):
                target = expected if name.startswith("expected") else inputs
                target[ours.get(name, name)] = value
        gradient = inputs.pop("out_grad")
        wrt = [name for name in expected if name != "out"]
        assert_all_close(evaluate(device, op, inputs, gradient, wrt), expected)


def test_many_outputs_and_wide_filters_on_a_gpu(device, rng):
    """Its blocks then sum many tiles each, in several launches."""
    if not nf.device_info(device.name)["is_gpu"]:
        pytest.skip("takes too long without a GPU")
    op, wrt = "continuous_conv", ["filters", "points"]
    inputs = inputs_for(op, rng, [2] * 25_000, num_points=3000, channels=(130, 100))
    expected = evaluate(replace(device, name="cpu"), op, inputs, wrt=wrt)
    assert_all_close(evaluate(device, op, inputs, wrt=wrt), expected)


@pytest.mark.parametrize("height", [1, 0.05])
@pytest.mark.parametrize("channels", [(32, 32), (20, 40), (132, 70)])
def test_both_gradients_of_many_points_on_a_gpu(device, rng, channels, height):
    """Their cells take several turns through memory. On flat ground, some planes stay empty."""
    if not nf.device_info(device.name)["is_gpu"]:
        pytest.skip("takes too long without a GPU")
    op, wrt = "continuous_conv", ["features", "filters"]
    lengths = rng.choice([0, 0, 3, 300], 4000)
    inputs = inputs_for(op, rng, lengths, num_points=30_001, size=(4, 4, 4), channels=channels)
    inputs["points"][:, 2] *= height
    inputs["out_points"][:, 2] *= height
    expected = evaluate(replace(device, name="cpu"), op, inputs, wrt=wrt)
    assert_all_close(evaluate(device, op, inputs, wrt=wrt), expected)


@needs_cuda
def test_both_gradients_of_17_million_pairs():
    """They leave the cells more room than a launch can fill in order."""
    points, features, gradient = (torch.rand(500_000, n, device="cuda") for n in (3, 32, 32))
    filters, found = features.new_ones(4, 4, 4, 32, 32), nf.knn(points, k=34)

    def filter_gradient(*wrt):
        arguments = features, filters, points, points, found
        return nf.conv_gradients(nf.continuous_conv, gradient, *arguments, extent=0.06, wrt=wrt)[
            "filters"
        ]

    torch.testing.assert_close(
        filter_gradient("features", "filters"), filter_gradient("filters"), rtol=1e-5, atol=0
    )
