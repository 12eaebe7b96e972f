import numpy as np
import pytest
import search_reference
from checks import assert_equal, check_knn
from clouds import (
    EXTREME_SCALES,
    METRICS,
    SKEWED,
    cloud,
    on_x_axis,
    picker,
    random_radius,
    random_search,
    skewed,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


def check_some_rows(device, rng, points, k, count=30, **options):
    """The whole cloud is searched, and some of its rows are compared."""
    found = nf.knn(device.put(points), k=k, **options)
    rows = np.r_[0, rng.integers(0, len(points), count), len(points) - 1]
    indices, distances = search_reference.knn(points, points[rows], k=k, **options)
    assert_equal(device.get(found.indices)[rows], indices)
    assert_equal(device.get(found.distances)[rows], distances)


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32))
def test_any_mix_of_options_equals_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, queries, options = random_search(rng, dims=(1, 2, 3, 3, 3, 3, 4, 9, 70))
    options |= {
        "k": pick(1, 3, 8, 9, 16, 20, 33, 64, 65, 200),
        "max_radius": pick(None, None, random_radius(rng, points, queries)),
        "squared": pick(False, True),
        "return_distances": pick(False, True, True),
    }
    check_knn(device, points, queries, **options)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_any_mix_of_options_on_a_deep_tree(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, queries, options = random_search(rng, sizes=(2100, 4200), dims=(2, 3, 3, 5))
    options |= {"k": pick(1, 16, 17, 40, 100), "max_radius": pick(None, None, 0.125)}
    if queries is not None:
        check_knn(device, points, queries, **options)
    else:
        check_some_rows(device, rng, points.reshape(-1, points.shape[-1]), options["k"])


@pytest.mark.parametrize("k", [1, 5, 16, 40])
@pytest.mark.parametrize("kind", SKEWED)
def test_many_separate_queries(device, rng, kind, k):
    points, queries = skewed(rng, kind, 9000), 1.5 * skewed(rng, "uniform", 20_000)
    splits = {"point_splits": [0, 0, 5003, 9000], "query_splits": [0, 10, 9000, 20_000]}
    found = nf.knn(device.put(points), device.put(queries), k=k, **splits)
    rows = np.r_[0, 10, rng.integers(10, 9000, 19), 9000, rng.integers(9000, 20_000, 19)]
    splits["query_splits"] = [0, 1, 21, 41]
    indices, distances = search_reference.knn(points, queries[rows], k=k, **splits)
    assert_equal(device.get(found.indices)[rows], indices)
    assert_equal(device.get(found.distances)[rows], distances)


@pytest.mark.parametrize("dim", [3, 10])
@pytest.mark.parametrize("k", [33, 64, 100, 300])
def test_long_rows_among_ties(device, rng, k, dim):
    points = cloud(rng, (3000, dim), "lattice", np.float32)
    check_some_rows(device, rng, points, k, max_radius=0.25 if dim == 3 else 0.9)


@pytest.mark.parametrize("k", [101, 2049, 5000])
def test_large_k(device, rng, k):
    points = cloud(rng, (6000, 3), "uniform", np.float32).round(2)
    check_knn(device, points, points[:12] * 2, k=k)


@pytest.mark.parametrize("kind", SKEWED)
@pytest.mark.parametrize("k", [16, 70])
def test_skewed_clouds(device, rng, kind, k):
    check_some_rows(device, rng, skewed(rng, kind, 20_000 if k == 16 else 3000), k)


def test_a_batch_of_sorted_clouds(device, rng):
    points = cloud(rng, (3, 2300, 3), "clustered", np.float32)
    found = nf.knn(device.put(points), k=16, exclude_self=True)
    indices, _ = search_reference.knn(points, points[:, :40], k=17)
    assert_equal(device.get(found.indices)[:, :40], indices[..., 1:])


def test_many_coordinates_on_a_large_cloud(device, rng):
    points = cloud(rng, (70_000, 5), "uniform", np.float32)
    check_knn(device, points, points[:9] + 0.01, k=7)


@pytest.mark.parametrize("dim", [3, 12])
@pytest.mark.parametrize(("dtype", "scale", "shift"), EXTREME_SCALES)
def test_extreme_scales(device, rng, dtype, scale, shift, dim):
    points = (rng.uniform(-1, 1, (2200, dim)) * scale + shift).astype(dtype)
    for metric in METRICS:
        check_knn(device, points, points[:20], k=9, metric=metric)


def test_a_short_cloud_pads_its_rows(device):
    indices = check_knn(device, on_x_axis(range(5)), k=8)
    assert indices[2].tolist() == [2, 1, 3, 0, 4, -1, -1, -1]


@pytest.mark.parametrize("sizes", [[3, 0, 2], [0, 3, 2], [3, 2, 0]])
def test_empty_clouds_in_a_ragged_batch(device, sizes):
    options = {"point_splits": np.cumsum([0, *sizes]), "query_splits": [0, 1, 3, 4]}
    indices = check_knn(device, on_x_axis([0] * 5), on_x_axis([0] * 4), k=4, **options)
    assert (indices >= 0).sum(axis=1).tolist() == np.repeat(sizes, [1, 2, 1]).tolist()


def test_a_leaf_in_which_only_the_next_cloud_is_finite(device):
    points = on_x_axis([*range(9, 25), np.nan, 0])
    options = {"point_splits": [0, 17, 18], "query_splits": [0, 1, 1]}
    assert check_knn(device, points, on_x_axis([0]), k=2, **options).tolist() == [[0, 1]]


def test_distances_lose_nothing(device):
    found = nf.knn(device.put(on_x_axis([600000, 600003])), k=1, exclude_self=True)
    assert device.get(found.distances).tolist() == [[3], [3]]
    points = on_x_axis(5e6 + np.array([0, 0.01, 0.03]), np.float64)
    assert check_knn(device, points, points[2:], k=3).tolist() == [[2, 1, 0]]
    points = on_x_axis([0, 400, 300], np.float16)
    assert check_knn(device, points, points[:1], k=3).tolist() == [[0, 2, 1]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("signs", [(1, -1), (-1, 1)])
def test_zeros_of_either_sign_are_no_distance_apart(device, metric, signs):
    points, queries = np.float32([[1, 1, 1], [0, 0, 0]]), np.zeros((1, 3), np.float32)
    arrays = device.put(points * signs[0]), device.put(queries * signs[1])
    found = nf.knn(*arrays, k=1, metric=metric)
    assert device.get(found.indices).tolist() == [[1]]
    assert device.get(found.distances).tobytes() == bytes(4)


def test_three_points_repeated(device):
    points = np.repeat(np.eye(3, dtype=np.float32), 30_000, axis=0)
    indices = device.get(nf.knn(device.put(points), k=2, exclude_coincident=True).indices)
    assert_equal(indices, np.repeat([[30_000, 30_001], [0, 1], [0, 1]], 30_000, axis=0))


def test_any_strides(device, rng):
    records = rng.random((200, 4), np.float32)
    check_knn(device, records[::-1, :3], np.asfortranarray(records[:9, 1:]), k=5)


def test_a_convolution_takes_the_result(device, rng):
    points, features = rng.random((2, 6, 3), np.float32)
    arrays = [
        device.put(x) for x in (features, rng.random((2, 2, 2, 3, 4), np.float32), points, points)
    ]
    lists = nf.knn(arrays[2], k=9), nf.radius_search(arrays[2], radius=9, sort="distance")
    first, second = (device.get(nf.continuous_conv(*arrays, found, extent=4)) for found in lists)
    np.testing.assert_allclose(first, second, rtol=1e-5)


@pytest.mark.parametrize("scan", ["room", "terrain"])
def test_real_scans(device, shared, rng, scan):
    check_some_rows(device, rng, np.load(shared / "data" / "scans.npz")[scan][:40_000], 16)


def test_a_cloud_far_from_most_points(device, rng):
    """Its curve needs a second sort."""
    points = np.zeros((24_000, 3))
    points[::3] = 5e6 + rng.random((8000, 3))
    check_some_rows(device, rng, points, 8)
