import itertools

import numpy as np
import pytest
import search_reference
from checks import assert_equal
from clouds import EXTREME_SCALES, SKEWED, cloud, on_x_axis, picker, random_splits, skewed
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


def sample(device, points, m, **options):
    return device.get(nf.farthest_point_sample(device.put(points), m, **device.put_all(options)))


def check(device, points, m, start=0):
    picks = sample(device, points, m, start=start)
    assert_equal(picks, search_reference.farthest_point_sample(points, m, start))
    return picks


def check_ragged(device, rng, points, splits, most):
    sizes = np.diff(splits)
    m, start = rng.integers(0, np.minimum(sizes, most) + 1), rng.integers(0, np.maximum(sizes, 1))
    expected = np.full((len(sizes), m.max()), -1, np.int32)
    for i, (begin, end) in enumerate(itertools.pairwise(splits)):
        picks = search_reference.farthest_point_sample(points[begin:end], m[i], start[i])
        expected[i, : m[i]] = np.where(picks < 0, -1, picks + begin)
    for checked in (True, False):
        options = {"point_splits": splits, "index_dtype": "int32", "check": checked}
        assert_equal(sample(device, points, m, start=start.tolist(), **options), expected)


@settings(max_examples=100)
@given(seed=st.integers(0, 2**32))
def test_any_batch_equals_the_plain_loop(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    size, dim = pick(1, 2, 17, 70, 300), pick(1, 2, 3, 3, 3, 4, 9)
    kind, dtype = pick("uniform", "lattice", "clustered", "holed"), pick("f4", "f4", "f8", "f2")
    points = cloud(rng, (3, size, dim), kind, dtype)
    if pick(False, True):
        check_ragged(device, rng, points.reshape(-1, dim), random_splits(rng, 3 * size, 4), 120)
        return
    m, start = rng.integers(0, min(size, 120) + 1), rng.integers(size)
    expected = [search_reference.farthest_point_sample(one, m, start) for one in points]
    assert_equal(sample(device, points, m, start=start), np.stack(expected))


@pytest.mark.parametrize("m", [1, 27, 28, 200])
def test_the_first_point_may_repeat_once_every_position_is_taken(device, rng, m):
    points = rng.integers(0, 3, (400, 3)).astype(np.float32)
    points[200] = np.nan
    options = {"point_splits": [0, 200, 400], "start": [5, 7]}
    expected = sample(device, points, [m, 9], **options)
    expected[0, 27:] = 0
    assert_equal(sample(device, points, [m, 9], distinct=False, **options), expected)
    assert (sample(device, points[200:], 30, start=3, distinct=False)[27:] == 1).all()


@pytest.mark.parametrize("size", [1024, 1025, 4096, 4097, 8192, 8193, 16_384, 16_385])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sizes_around_a_change_of_kernel(device, rng, size, dtype):
    check(device, cloud(rng, (size, 3), "holed", dtype), 150, size - 1)


@pytest.mark.parametrize("kind", [*SKEWED, "lattice"])
def test_large_skewed_clouds(device, rng, kind):
    """A GPU takes other kernels for many picks than for few."""
    size = 20_000
    points = cloud(rng, (size, 3), kind, "f4") if kind == "lattice" else skewed(rng, kind, size)
    assert_equal(sample(device, points, 1000), check(device, points, 2000)[:1000])


@pytest.mark.parametrize(("dim", "dtype"), [(4, "f4"), (6, "f8"), (40, "f4")])
@pytest.mark.parametrize("kind", ["uniform", "lattice", "holed"])
def test_large_clouds_with_many_coordinates(device, rng, kind, dim, dtype):
    size = 150_000 // dim
    points = cloud(rng, (size, dim), kind, dtype)
    check(device, points, 200, start=size // 2)
    check_ragged(device, rng, points, [0, 5, 5, 1100, size], 400)


@pytest.mark.parametrize("most", [700, 9000])
def test_large_clouds_beside_small_ones(device, rng, most):
    splits = np.cumsum([0, 5, 0, 12_000, 130, 9000, 0])
    check_ragged(device, rng, cloud(rng, (splits[-1], 3), "holed", np.float32), splits, most)


@pytest.mark.parametrize(("size", "dtype"), [(150_000, "f8"), (800_000, "f4")])
def test_many_picks_of_clouds_that_fill_a_gpu(device, rng, size, dtype):
    """The plain loop would take too long, so the CPU's tree stands in for it."""
    points, options = cloud(rng, (size, 3), "holed", dtype), {"point_splits": [0, 77, 5000, size]}
    m = [77, 0, 3500]
    expected = nf.farthest_point_sample(points, m, **options)
    assert_equal(sample(device, points, m, **options), expected)
    assert_equal(
        expected[2, :30], search_reference.farthest_point_sample(points[5000:], 30, 0) + 5000
    )


def test_all_of_a_large_cloud(device, rng):
    points = cloud(rng, (8300, 2), "holed", np.float32).round(2)
    points[0] = np.nan
    assert check(device, points, len(points))[-1] == -1


@pytest.mark.parametrize(("size", "m"), [(200, 100), (9000, 100), (9000, 1800)])
@pytest.mark.parametrize(("dtype", "scale", "shift"), EXTREME_SCALES)
def test_extreme_scales(device, rng, dtype, scale, shift, size, m):
    check(device, (rng.uniform(-1, 1, (size, 3)) * scale + shift).astype(dtype), m)


def test_the_count_is_exact_and_the_picks_distinct(device):
    assert check(device, on_x_axis([1] * 100), 7, start=3).tolist() == [3, 0, 1, 2, 4, 5, 6]


def test_points_that_are_not_finite_are_never_picked(device):
    assert check(device, on_x_axis([np.nan, 1, np.inf, 5, 2]), 5).tolist() == [1, 3, 4, -1, -1]


def test_nothing_to_pick(device):
    assert sample(device, on_x_axis([]), 0).shape == (0,)
    assert sample(device, np.zeros((0, 5, 3), np.float32), 2).shape == (0, 2)


def test_unchecked_short_clouds_are_padded(device):
    options = {"point_splits": [0, 2, 5], "start": 2, "check": False}
    assert sample(device, on_x_axis(range(5)), 3, **options).tolist() == [[0, 1, -1], [4, 2, 3]]


@pytest.mark.parametrize("scan", ["room", "terrain"])
def test_real_scans(device, shared, scan):
    check(device, np.load(shared / "data" / "scans.npz")[scan][:60_000], 600)
