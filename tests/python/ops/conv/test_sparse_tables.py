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
