import numpy as np
import pytest
import reference
from checks import assert_close, check_conv, conv_inputs, convolve, fetch
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf

LENGTHS = [0, 1, 7, 8, 9, 33, 0, 70, 16]


@settings(max_examples=150)
@given(seed=st.integers(0, 2**32))
def test_any_mix_of_options_equals_the_formula(device, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    dtype, rows = pick(np.float32, np.float32, np.float64), pick(1, 5, 35)
    size, channels = rng.integers(1, 6, 3), (pick(1, 3, 4, 9, 16, 33), pick(1, 3, 4, 17, 32))
    inputs = conv_inputs(rng, rng.choice(LENGTHS, rows), size=size, channels=channels, dtype=dtype)
    pairs = len(inputs["indices"])
    inputs["indices"][rng.random(pairs) < 0.1] = -1
    inputs["indices"] = inputs["indices"].astype(pick(np.int32, np.int64))
    inputs["extent"] = pick(1.75, rng.uniform(1.5, 3, (pick(1, rows), pick(1, 3))).astype(dtype))
    shift = rng.uniform(-1, 1, 3).astype(dtype)
    check_conv(
        device,
        **inputs,
        coordinate_mapping=pick(*reference.MAPPINGS),
        interpolation=pick(*reference.INTERPOLATIONS),
        align_corners=pick(False, True),
        normalize=pick(False, True),
        offset=pick((0, 0, 0), shift, shift.tolist()),
        inp_importance=pick(None, rng.standard_normal(40).astype(dtype)),
        neighbors_importance=pick(None, rng.random(pairs).astype(dtype)),
        window=pick(None, "poly6"),
    )


@pytest.mark.parametrize("in_channels", [1, 4, 6, 8, 12, 17, 32, 48, 96, 131])
@pytest.mark.parametrize("out_channels", [1, 3, 8, 16, 31, 64, 80])
def test_channel_counts(device, rng, in_channels, out_channels):
    check_conv(device, **conv_inputs(rng, LENGTHS * 8, channels=(in_channels, out_channels)))


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 2, 2), (1, 7, 2), (9, 1, 1), (6, 6, 6), (3, 9, 8)])
@pytest.mark.parametrize("channels", [(3, 2), (3, 20), (12, 20), (40, 2), (40, 40)])
def test_filter_sizes(device, rng, size, channels):
    check_conv(device, **conv_inputs(rng, LENGTHS * 5, size=size, channels=channels))


@pytest.mark.parametrize(
    ("lengths", "channels"),
    [([100_000, 3], (4, 8)), ([60_000], (32, 8)), ([60_000], (32, 2)), ([40] * 3, (1500, 20))],
)
def test_long_sums_of_one_sign_stay_accurate(device, rng, lengths, channels):
    inputs = conv_inputs(rng, lengths, size=(3, 3, 3), channels=channels)
    check_conv(device, **inputs | {name: abs(inputs[name]) for name in ("features", "filters")})


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("out_channels", [3, 32])
def test_accuracy_does_not_depend_on_the_units_of_a_channel(device, rng, scale, out_channels):
    inputs = conv_inputs(rng, LENGTHS, channels=(32, out_channels))
    inputs["features"][:, ::2] *= scale
    inputs["filters"][..., ::2, :] /= scale
    check_conv(device, **inputs)


@pytest.mark.parametrize("channels", [(4, 32), (32, 16), (32, 3)])
def test_a_large_cloud_after_a_search(device, rng, channels):
    inputs = conv_inputs(rng, [], num_points=70_000, size=(3, 4, 3), channels=channels)
    features, filters, points = (inputs[name] for name in ("features", "filters", "points"))
    on_device = [device.put(x) for x in (features, filters, points, points)]
    neighbors = nf.radius_search(on_device[2], radius=0.025, capacity=500_000)

    before, runs = nf.get_num_threads(), []
    for threads in (1, 3):
        nf.set_num_threads(threads)
        out = nf.continuous_conv(*on_device, neighbors, extent=0.05, window="poly6")
        runs.append(device.get(out))
    nf.set_num_threads(before)
    np.testing.assert_array_equal(*runs)

    found = fetch(device, neighbors)
    for rows in (slice(0, 100), slice(69_900, None)):
        lists = found.indices, found.splits[rows.start :]
        expected = reference.continuous_conv(
            features, filters, points, points[rows], *lists, extent=0.05, window="poly6"
        )
        assert_close(runs[0][rows], expected)


@pytest.mark.parametrize("channels", [(5, 6), (32, 3)])
def test_a_dense_batch_equals_its_clouds_one_by_one(device, rng, channels):
    points, centres = rng.random((3, 50, 3), np.float32), rng.random((3, 20, 3), np.float32)
    features = rng.random((3, 50, channels[0]), np.float32)
    filters, importance = rng.random((3, 3, 3, *channels), np.float32), rng.random((3, 50))
    put = device.put
    neighbors = nf.radius_search(put(points), put(centres), radius=0.4)
    arrays = map(put, (features, filters, points, centres))
    out = device.get(
        nf.continuous_conv(*arrays, neighbors, extent=0.8, inp_importance=put(importance))
    )

    assert out.shape == (3, 20, channels[1])
    for b in range(3):
        lists = reference.radius_search(points[b], centres[b], radius=0.4)[:2]
        arrays = features[b], filters, points[b], centres[b], *lists
        expected = reference.continuous_conv(*arrays, extent=0.8, inp_importance=importance[b])
        assert_close(out[b], expected)


@pytest.mark.parametrize("channels", [(5, 6), (32, 3)])
def test_float64_points_go_with_float32_features(device, rng, channels):
    inputs = conv_inputs(rng, LENGTHS, channels=channels)
    far = {name: np.float64(inputs[name]) + 5e6 for name in ("points", "out_points")}
    check_conv(device, **inputs | far)


def test_float16_is_summed_in_float32(device, rng):
    inputs = conv_inputs(rng, [5000, 3], dtype=np.float16)
    out = convolve(device, **inputs)
    assert out.dtype == np.float16
    assert_close(out, reference.continuous_conv(**inputs), tolerance=2**-11)


def test_tf32_is_close(device, rng):
    inputs = conv_inputs(rng, LENGTHS * 5, channels=(32, 32))
    out = convolve(device, **inputs, allow_tf32=True)
    assert_close(out, reference.continuous_conv(**inputs), tolerance=3e-3)


@pytest.mark.parametrize("channels", [(4, 8), (32, 32), (32, 3)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_points_and_their_features_disturb_nothing(device, rng, channels, bad):
    inputs = conv_inputs(rng, LENGTHS * 4, channels=channels)
    inputs["points"][[0, 39], 1] = inputs["out_points"][5, 2] = inputs["features"][[0, 39]] = bad
    out = check_conv(device, **inputs, normalize=True)
    assert not out[5].any()


@pytest.mark.parametrize("channels", [(4, 8), (32, 32), (32, 3)])
@pytest.mark.parametrize("tf32", [False, True])
def test_a_nan_feature_reaches_only_the_rows_that_use_it(device, rng, channels, tf32):
    inputs = conv_inputs(rng, [3] * 50, channels=channels)
    inputs["features"][0, 0] = np.nan
    uses_it = (inputs["indices"].reshape(50, 3) == 0).any(axis=1)
    out = convolve(device, **inputs, allow_tf32=tf32)
    np.testing.assert_array_equal(np.isnan(out).any(axis=1), uses_it)


@pytest.mark.parametrize("mapping", list(reference.MAPPINGS))
def test_a_point_on_its_output_rounds_away_from_zero(device, rng, mapping):
    inputs = conv_inputs(rng, [1], num_points=1, size=(2, 4, 6), channels=(1, 1))
    inputs |= {"out_points": inputs["points"], "features": np.float32([[1]])}
    out = convolve(device, **inputs, coordinate_mapping=mapping, interpolation="nearest_neighbor")
    assert_close(out, inputs["filters"][1, 2, 3])


def test_weights_that_sum_to_zero_are_not_normalised(device, rng):
    inputs = conv_inputs(rng, [2]) | {"neighbors_importance": np.float32([1.5, -1.5])}
    assert_close(convolve(device, **inputs, normalize=True), reference.continuous_conv(**inputs))


@pytest.mark.parametrize(
    ("lengths", "num_points", "channels"),
    [([], 5, (3, 4)), ([0, 0], 0, (32, 3)), ([], 0, (3, 4)), ([2], 5, (0, 4)), ([2], 5, (3, 0))],
)
def test_empty_input_gives_zeros(device, rng, lengths, num_points, channels):
    out = convolve(device, **conv_inputs(rng, lengths, num_points=num_points, channels=channels))
    np.testing.assert_array_equal(out, np.zeros((len(lengths), channels[1]), "f4"), strict=True)


def test_golden_values(device, shared):
    golden = np.load(shared / "golden" / "continuous_conv.npz")
    cases = sorted({key.partition("/")[0] for key in golden})
    assert len(cases) == 78
    arrays = {"features": "inp_features", "points": "inp_positions", "out_points": "out_positions"}
    arrays |= {"indices": "neighbors_index", "splits": "neighbors_row_splits", "extent": "extents"}
    for case in cases:
        arguments = {ours: golden[f"{case}/{theirs}"] for ours, theirs in arrays.items()}
        for name in ("filters", "offset", "inp_importance", "neighbors_importance"):
            arguments[name] = golden[f"{case}/{name}"] if golden[f"{case}/{name}"].size else None
        for name in ("coordinate_mapping", "interpolation", "align_corners", "normalize"):
            arguments[name] = golden[f"{case}/{name}"].item()
        assert_close(convolve(device, **arguments), golden[f"{case}/expected"])
