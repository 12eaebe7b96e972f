"""Long sums of reals, whose bits show a compiler that reorders them."""

import numpy as np
import pytest
from checks import assert_equal

import nearfield as nf
from nearfield._runtime.op import OPS

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def in_order(terms, axis=0):
    return np.take(np.cumsum(terms, axis), -1, axis)


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("values_dtype", [np.float32, np.float64])
def test_accumulating(device, rng, dtype, values_dtype, channels):
    values = rng.standard_normal((5000, channels)).astype(values_dtype)
    index, expected = rng.integers(2, size=5000), np.zeros((2, channels), dtype)
    x = device.put(expected.copy())
    nf.index_set(x, device.put(index), device.put(values), accumulate=True)
    np.add.at(expected, index, values)
    assert_equal(device.get(x), expected)


@pytest.mark.parametrize("channels", [1, 4])
def test_interpolating(any_device, rng, dtype, channels):
    features, weights = (rng.standard_normal(s).astype(dtype) for s in ((9, channels), (1, 1000)))
    indices = rng.integers(9, size=weights.shape)
    found = nf.interpolate(*map(any_device.put, (features, indices, weights)))
    assert_equal(any_device.get(found), in_order(features[indices] * weights[..., None], 1))


def test_the_gradient_of_a_weight(any_device, rng, dtype):
    features, gradient = rng.standard_normal((2, 1, 1000)).astype(dtype)
    arrays = features, np.zeros((1, 1), np.int32), gradient
    rows, indices, values = (nf.asarray(x, device=any_device.name) for x in arrays)
    found = OPS["dot_rows"].dispatch(features=rows, indices=indices, values=values).numpy()
    assert_equal(found[0], in_order(features * gradient, 1))


def test_distances_in_many_dimensions(device, rng, dtype):
    points, query = (rng.standard_normal((n, 256)).astype(dtype) for n in (8, 1))
    found = nf.knn(device.put(points), device.put(query), k=8, squared=True)
    assert_equal(device.get(found.distances)[0], np.sort(in_order((points - query) ** 2, 1)))
