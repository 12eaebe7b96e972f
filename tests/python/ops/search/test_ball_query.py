import numpy as np
import pytest
import search_reference
from checks import assert_equal
from clouds import (
    EXTREME_SCALES,
    SKEWED,
    on_x_axis,
    picker,
    random_radius,
    random_search,
    skewed,
    squares_finitely,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


def query(device, points, centers=None, **options):
    arrays = device.put(points), device.put(centers)
    return [
        device.get(x) for x in nf.ball_query(*arrays, return_counts=True, **device.put_all(options))
    ]


def check(device, points, centers=None, *, index_dtype="int64", checked=True, **options):
    indices, counts = query(
        device, points, centers, index_dtype=index_dtype, check=checked, **options
    )
    expected = search_reference.ball_query(points, centers, **options)
    assert_equal(indices, expected[0].astype(index_dtype))
    assert_equal(counts, expected[1])
    return indices


def check_some_rows(device, rng, points, centers, **options):
    rows = np.r_[0, rng.integers(0, centers.shape[-2], 20), -1]
    indices, counts = query(device, points, centers, **options)
    expected = search_reference.ball_query(points, centers[..., rows, :], **options)
    assert_equal(indices[..., rows, :], expected[0])
    assert_equal(counts[..., rows], expected[1])


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32))
def test_any_mix_of_options_equals_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, centers, options = random_search(rng)
    options |= {"nsample": pick(1, 4, 32, 33, 200), "pad": pick("first", -1)}
    check(device, points, centers, radius=random_radius(rng, points, centers), **options)


@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_any_mix_of_options_on_clouds_of_some_thousand(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points = rng.random((5000, pick(1, 2, 3, 3))).astype(pick(np.float32, np.float64))
    points[rng.integers(0, 5000, 20), 0] = pick(np.nan, np.inf, 1e9)
    options = {
        "radius": pick(0.0, 0.003, 0.05, 0.3),
        "nsample": pick(1, 32, 200),
        "metric": pick("l1", "l2", "l2", "linf"),
        "exclude_coincident": pick(False, True),
        "point_splits": [0, 2100, 2100, 5000],
        "query_splits": [0, 200, 220, 500],
    }
    check(device, points, points[::10], **options)


@pytest.mark.parametrize("kind", SKEWED)
@pytest.mark.parametrize(("radius", "nsample"), [(0.02, 32), (0.1, 8), (0.07, 100)])
def test_large_skewed_clouds(device, rng, kind, radius, nsample):
    points = skewed(rng, kind, 50_000)
    centers = points[: 10_000 if nsample == 32 else 500]
    check_some_rows(device, rng, points, centers, radius=radius, nsample=nsample)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("dim", "metric"), [(2, "l1"), (3, "l2"), (3, "linf"), (4, "l2")])
def test_large_clouds_in_spatial_order(device, rng, dtype, dim, metric):
    """Hits come late or all at once, so a scan gives up on most rows."""
    points = rng.random((2, 150_000, dim)).astype(dtype)
    points[..., 0].sort()
    options = {"radius": 0.06, "nsample": 20, "metric": metric, "exclude_coincident": dim == 2}
    check_some_rows(device, rng, points, points[:, ::200], pad=-1, **options)


@pytest.mark.parametrize(
    ("radius", "nsample"), [(0.01, 5), (0.05, 128), (0.2, 17), (0.2, 896), (0.05, 897)]
)
@pytest.mark.parametrize(("pad", "dtype"), [("first", np.float32), (-1, np.float64)])
def test_many_centers_in_a_sorted_cloud(device, rng, radius, nsample, pad, dtype):
    points = rng.random((2, 60_000, 3), dtype)
    points[..., 2].sort()
    centers = points[:, ::24] * dtype(1.1)
    check_some_rows(device, rng, points, centers, radius=radius, nsample=nsample, pad=pad)


@pytest.mark.parametrize("size", [200, 1100])
@pytest.mark.parametrize(("dtype", "scale", "shift"), EXTREME_SCALES)
def test_extreme_scales(device, rng, dtype, scale, shift, size):
    points = (rng.uniform(-1, 1, (size, 3)) * scale + shift).astype(dtype)
    for radius in (0.0, 0.0625 * scale, 0.7 * scale):
        checked = squares_finitely(radius, dtype)
        check(device, points, points[: size // 4], radius=radius, nsample=6, checked=checked)


def test_it_is_strict_and_keeps_the_lowest_indices(device):
    points, origin = on_x_axis([5, 3, 2, 1]), on_x_axis([0])
    assert check(device, points, origin, radius=5, nsample=2).tolist() == [[1, 2]]
    assert check(device, points, origin, radius=3, nsample=4).tolist() == [[2, 3, 2, 2]]
    assert check(device, points, origin, radius=3, nsample=4, pad=-1).tolist() == [[2, 3, -1, -1]]


@pytest.mark.parametrize(
    ("pad", "rows"), [("first", [[1, 2, 1, 1], [1] * 4]), (-1, [[1, 2, 0, 0], [0] * 4])]
)
def test_gather_takes_short_and_empty_rows(device, pad, rows):
    arrays = device.put(on_x_axis([0, 1, 9])), device.put(on_x_axis([0, 50]))
    indices = nf.ball_query(*arrays, radius=2, nsample=4, pad=pad)
    assert device.get(nf.gather(device.put(np.arange(1, 4)), indices)).tolist() == rows


@pytest.mark.parametrize(("scan", "radius"), [("room", 0.03), ("terrain", 2.0)])
def test_real_scans(device, shared, rng, scan, radius):
    points = np.load(shared / "data" / "scans.npz")[scan][:100_000]
    check_some_rows(device, rng, points, points[::16], radius=radius, nsample=32)


@pytest.mark.parametrize(("radius", "nsample"), [(0.01, 16), (0.05, 300)])
def test_more_points_and_centers_than_a_sieve_suits(device, rng, radius, nsample):
    points = rng.random((120_000, 3), np.float32)
    check_some_rows(device, rng, points, points[:20_000], radius=radius, nsample=nsample)
