"""Lists on which `sparse_conv` takes the kernels of `voxel_conv`, and their near misses."""

import conv_cases
import numpy as np
import pytest
from checks import assert_close, assert_equal
from dense_reference import distinct_sites, pairs_of

import nearfield as nf


def inputs_of(rng, repeats, dtype=np.float32, size=(3, 3, 3)):
    """Each cell pairs different rows, except as `repeats` says. Some slots are unused."""
    cells, inputs, outputs = int(np.prod(size)), 70, 50
    table = np.stack([rng.permutation(inputs)[:outputs] for _ in range(cells)], axis=1)
    if repeats == "input":
        table[1] = table[0]
    filled = (rng.random(table.shape) < 0.4) | (np.arange(outputs) < 2)[:, None]
    filled[7] = False
    indices, kernel_index = table[filled], np.nonzero(filled)[1]
    indices[5::9] = -1
    if repeats == "output":
        kernel_index[1] = kernel_index[0]
    return {
        "features": rng.standard_normal((inputs, 5)).astype(dtype),
        "filters": rng.standard_normal((*size, 5, 9)).astype(dtype),
        "indices": indices,
        "splits": np.r_[0, filled.sum(1).cumsum()],
        "kernel_index": kernel_index,
    }


@pytest.mark.parametrize("repeats", [None, "input", "output"])
@pytest.mark.parametrize(
    ("op", "size", "options"),
    [
        ("sparse_conv", (3, 3, 3), {}),
        ("sparse_conv", (1, 7, 5), {"check": False}),
        ("sparse_conv_transpose", (2, 2, 2), {"may_wait": True}),
    ],
)
def test_results_and_gradients_equal_the_formula(device, rng, repeats, op, size, options):
    inputs = inputs_of(rng, repeats, size=size)
    expected = conv_cases.check(device, op, inputs)
    conv_cases.assert_all_close(conv_cases.evaluate(device, op, inputs | options), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_large_kernel_with_few_pairs_is_taken_in_pieces(device, rng, dtype):
    rows, cells = 2600, 15**3
    picks = rng.permuted(np.tile(np.arange(cells), (3, 1)), axis=1)[:, :rows] // 3 * 3
    inputs = {
        "features": rng.standard_normal((2 * rows, 2)).astype(dtype),
        "filters": rng.standard_normal((15, 15, 15, 2, 3)).astype(dtype),
        "indices": rng.permutation(3 * rows) % (2 * rows),
        "splits": np.arange(rows + 1) * 3,
        "kernel_index": (picks.T + np.arange(3)).ravel(),
    }
    gradient = np.float64(conv_cases.out_gradient_for(inputs))
    features = np.float64(inputs["features"])[inputs["indices"]]
    filters = np.float64(inputs["filters"]).reshape(cells, 2, 3)[inputs["kernel_index"]]
    of_pairs = np.repeat(gradient, 3, axis=0)
    expected = {
        "out": np.einsum("pi,pio->po", features, filters).reshape(rows, 3, 3).sum(1),
        "features": np.zeros((2 * rows, 2)),
        "filters": np.zeros((15, 15, 15, 2, 3)),
    }
    np.add.at(expected["features"], inputs["indices"], np.einsum("po,pio->pi", of_pairs, filters))
    outer = features[:, :, None] * of_pairs[:, None]
    np.add.at(expected["filters"].reshape(cells, 2, 3), inputs["kernel_index"], outer)
    found = conv_cases.evaluate(device, "sparse_conv", inputs)
    conv_cases.assert_all_close(found, expected, 2**-10 if dtype == np.float16 else 1e-5)


@pytest.mark.parametrize("filters_dtype", [np.float16, np.float32])
def test_float16_features_take_filters_of_either_width(device, rng, filters_dtype):
    inputs = inputs_of(rng, None, np.float16)
    inputs["filters"] = rng.standard_normal((27, 5, 9)).astype(filters_dtype)
    gradient = conv_cases.out_gradient_for(inputs)
    wide = {name: inputs[name].astype(np.float64) for name in ("features", "filters")}
    expected = conv_cases.evaluate(device, "sparse_conv", inputs | wide, np.float64(gradient))
    for name, found in conv_cases.evaluate(device, "sparse_conv", inputs, gradient).items():
        assert found.dtype == (filters_dtype if name == "filters" else np.float16)
        assert_close(found, expected[name], 2**-10 if found.dtype == np.float16 else 1e-5)


def test_a_dense_batch_has_the_bits_of_voxel_conv(device, rng):
    kernel_map = nf.submanifold_map(device.put(distinct_sites(rng, 200, (6, 6, 6))))
    outputs, cells, inputs = np.array(
        sorted((o, k, i) for k, o, i in pairs_of(device, kernel_map))
    ).T
    splits = np.r_[0, np.tile(np.bincount(outputs), 2).cumsum()]
    neighbors = nf.Neighbors(device.put(np.tile(inputs, 2)), device.put(splits))
    features, filters = rng.random((2, 200, 40), np.float32), rng.random((27, 40, 8), np.float32)

    found = nf.sparse_conv(
        *map(device.put, (features, filters)), neighbors, device.put(np.tile(cells, 2))
    )

    for cloud, rows in zip(features, device.get(found), strict=True):
        assert_equal(
            rows, device.get(nf.voxel_conv(*map(device.put, (cloud, filters)), kernel_map))
        )
