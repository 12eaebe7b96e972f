"""Sums of many or of large terms neither drift nor overflow."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf

TENTH = float(np.float32(0.1))


def assert_sums(found, count):
    np.testing.assert_allclose(np.float64(found), count * TENTH, rtol=2e-7)


@pytest.mark.parametrize(("count", "channels"), [(255, 1), (700, 2), (50_000_000, 1), (10**6, 5)])
def test_ragged_sums(any_device, count, channels):
    values = any_device.put(np.full((count + 3, channels), 0.1, np.float32))
    assert_sums(any_device.get(nf.ragged_sum(values, [0, 3, count + 3]))[1], count)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ragged_sums_are_within_rounding_of_the_exact_ones(any_device, rng, dtype):
    values = (rng.standard_normal(77_000) * 10.0 ** rng.integers(-3, 4, 77_000)).astype(dtype)
    splits = [0, 1, 200, 1000, 77_000]
    found = any_device.get(nf.ragged_sum(any_device.put(values), splits))
    np.testing.assert_array_equal(found, nf.ragged_sum(values, splits))
    for total, row in zip(found, np.split(values, splits[1:-1]), strict=True):
        assert abs(float(total) - math.fsum(row)) <= np.finfo(dtype).eps * math.fsum(abs(row))


@pytest.mark.parametrize("gap", [0, 600])
def test_infinities_and_nan_stay_what_they_are(any_device, gap):
    rows = [[np.inf, 1], [1, -np.inf], [np.inf, -np.inf], [np.nan, 1], [3e38, 3e38]]
    values = np.insert(np.float32(rows), [1] * gap, 0, axis=1)
    found = nf.ragged_sum(any_device.put(values.ravel()), list(range(0, values.size + 1, gap + 2)))
    np.testing.assert_array_equal(any_device.get(found), [np.inf, -np.inf, np.nan, np.nan, np.inf])


def means(device, features):
    points, features = device.put(np.zeros((len(features), 3), "f4")), device.put(features)
    pooled = [
        op(points, 1, features=features).features for op in (nf.voxel_pool, nf.grid_subsample)
    ]
    np.testing.assert_array_equal(*map(device.get, pooled))
    return device.get(pooled[0])[0]


def test_means_of_reals(any_device):
    assert_sums(means(any_device, np.full((3_000_000, 1), 0.1, np.float32)), 1)
    found = means(any_device, np.float32([[3e38, np.inf, np.nan], [2e38, 1, 1]]))
    np.testing.assert_allclose(found, [2.5e38, np.inf, np.nan], rtol=1e-6)


def test_the_mean_of_timestamps(any_device):
    times = 1790000000000000000 + 1000 * np.arange(8)
    found = means(any_device, np.stack([times, -times], 1))
    assert found.tolist() == [1790000000000003500, -1790000000000003500]


@given(
    data=st.data(), dtype=st.sampled_from([np.int32, np.int64]), repeats=st.sampled_from([1, 300])
)
def test_integers_equal_pythons(any_device, data, dtype, repeats):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = st.integers(low, high) | st.sampled_from([low, high, -1])
    terms = data.draw(st.lists(numbers, min_size=1, max_size=5)) * repeats
    total, values = sum(terms), np.array(terms, dtype)
    mean = abs(total) // len(terms) * (1 if total > 0 else -1)
    assert means(any_device, values[:, None]).tolist() == [mean]

    rows = any_device.put(values), [0, 0, len(terms)]
    wrapped = any_device.get(nf.ragged_sum(*rows, check=False))[1]
    assert wrapped == (total - low) % (high - low + 1) + low
    if low <= total <= high:
        assert any_device.get(nf.ragged_sum(*rows)).tolist() == [0, total]
    else:
        with pytest.raises(ValueError, match=f"must fit {values.dtype}, got one beyond in row 1"):
            nf.ragged_sum(*rows)


@pytest.mark.parametrize("count", [1025, 5_000_000])
def test_interpolating(any_device, count):
    arrays = np.ones((1, 2), "f4"), np.zeros((1, count), "i4"), np.full((1, count), 0.1, "f4")
    assert_sums(any_device.get(nf.interpolate(*map(any_device.put, arrays))), count)


@pytest.mark.parametrize("count", [300, 5_000_000])
def test_the_gradient_of_a_row_that_all_pick(torch_device, count):
    features = torch.ones(3, 2, device=torch_device, requires_grad=True)
    out = nf.gather(features, torch.ones(count, dtype=torch.int32, device=torch_device))
    out.backward(torch.full_like(out, 0.1))
    assert_sums(features.grad[1].cpu().numpy(), count)


def documented_bound(magnitudes, count):
    return (1e-5 + 2.5e-10 * count) * magnitudes


@pytest.mark.parametrize("terms", [[1e4, 1e-3, -1e4], [0.1] * 1000, 3_000_000])
def test_convolutions_keep_their_documented_bound(device, terms):
    terms = np.full(terms, 0.1, "f4") if isinstance(terms, int) else np.float32(terms)
    count, put = len(terms), device.put
    indices, cells = put(np.arange(count, dtype="i4")), put(np.zeros(count, "i4"))
    operands = put(terms[:, None]), put(np.ones((1, 1, 1), "f4"))
    found = []
    for splits in (np.arange(count + 1), np.array([0, count])):
        arguments = *operands, nf.Neighbors(indices, put(splits)), cells
        ones = put(np.ones((len(splits) - 1, 1), "f4"))
        found.append(
            nf.conv_gradients(nf.sparse_conv, ones, *arguments, wrt=["filters"])["filters"]
        )
    found.append(nf.sparse_conv(*arguments))
    for total in found:
        error = abs(device.get(total).item() - terms.sum(dtype=float))
        assert error <= documented_bound(abs(terms).sum(dtype=float), count)


@pytest.mark.parametrize("count", [3000, 1_000_000])
@pytest.mark.parametrize("by_count", [False, True])
def test_eigenvalues_keep_their_documented_bound(device, count, by_count):
    points = np.resize(np.float32([[0.1] * 3, [0.3] * 3]), (count, 3))
    points[0] = 0
    options = {"k": min(count, 3000)} if by_count else {"radius": 1}
    points = points[: options.get("k")]
    found = nf.geometric_features(
        device.put(points), device.put(points[:1]), features=["eigenvalues", "reach"], **options
    )
    expected = np.linalg.eigvalsh(np.cov(points.T.astype(float), bias=True))[::-1]
    error = abs(device.get(found["eigenvalues"])[0] - expected).max()
    assert error <= documented_bound(device.get(found["reach"])[0] ** 2, len(points))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize("form", [lambda i: i, lambda i: (slice(None), i), lambda i: (..., i - 2)])
def test_the_gradient_of_an_element_that_an_index_repeats(torch_device, dtype, form):
    x = torch.ones(2, 2, dtype=dtype, device=torch_device, requires_grad=True)
    out = nf.index_get(x, form(torch.zeros(2_000_000, dtype=torch.int64, device=torch_device)))
    out.backward(torch.full_like(out, 0.1))
    assert_sums(x.grad[0, 0].real.item(), 2_000_000)
    assert x.grad[1, 1] == 0


def test_the_gradient_of_a_wide_filter_keeps_that_bound(device):
    sites = np.argwhere(np.ones((1, 70, 70, 60))).astype(np.int32)
    rows = np.ones((len(sites), 33), np.float32)
    filters, kernel_map = (
        np.ones((1, 33, 33), "f4"),
        nf.submanifold_map(device.put(sites), kernel_size=1),
    )
    arrays = map(device.put, (rows, rows / 10, filters))
    found = nf.voxel_conv_gradients(*arrays, kernel_map, wrt=["filters"])["filters"]
    exact = len(sites) * float(np.float32(0.1))
    assert abs(device.get(found) - exact).max() <= documented_bound(exact, len(sites))
