import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import search_reference
from checks import assert_equal, fetch
from clouds import picker, random_radius, random_search
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf


@given(seed=st.integers(0, 2**32))
def test_both_searches_equal_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    points, queries, options = random_search(rng, sizes=(0, 1, 33, 150, 600))
    if queries is None and points.shape[-2] == 600:
        return
    options.pop("index_dtype")
    k, radius = picker(rng)(1, 16, 70), random_radius(rng, points, queries)
    indices, distances = search_reference.knn(points, queries, k=k, **options)
    expected = reference.radius_search(points, queries, radius=radius, sort="index", **options)

    index = nf.SpatialIndex(
        device.put(points), point_splits=device.put(options.pop("point_splits", None))
    )
    queries, options = device.put(queries), device.put_all(options)
    found = index.knn(queries, k=k, **options)
    assert_equal(device.get(found.indices), indices)
    assert_equal(device.get(found.distances), distances)
    found = index.radius_search(queries, radius=device.put(radius), sort="index", **options)
    for actual, wanted in zip(fetch(device, found), expected, strict=True):
        assert_equal(actual, wanted)


def test_it_owns_its_data_and_results_outlive_it(device, rng):
    points = rng.random((3000, 3), np.float32)
    expected, _ = search_reference.knn(points, points[:20], k=4)
    queries, given = device.put(points[:20].copy()), device.put(points)
    index = nf.SpatialIndex(given)
    given[...] = 0
    found = index.knn(queries, k=4)
    del index, given
    assert_equal(device.get(found.indices), expected)


def test_it_pickles(device, rng):
    index = nf.SpatialIndex(device.put(rng.random((90, 3))), point_splits=[0, 3, 90])
    found = [device.get(i.knn(k=5).indices) for i in (index, pickle.loads(pickle.dumps(index)))]
    assert_equal(*found)
    assert found[1][0, 3:].tolist() == [-1, -1]


def test_many_threads_search_it_at_once(device, rng):
    points, queries = rng.random((5000, 3), np.float32), rng.random((8, 100, 3), np.float32)
    index = nf.SpatialIndex(device.put(points))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda q: device.get(index.knn(device.put(q), k=3).indices), queries))
    assert_equal(np.concatenate(found), nf.knn(points, queries.reshape(-1, 3), k=3).indices)


@pytest.mark.parametrize("size", [1000, 100_000])
def test_it_takes_at_most_64_bytes_a_point(device, rng, size):
    assert (
        12 * size
        < nf.SpatialIndex(device.put(rng.random((size, 3), np.float32))).nbytes
        <= 64 * size
    )


def test_a_box_applies_to_its_points(device):
    index = nf.SpatialIndex(device.put(np.float32([[0], [4], [9]])))
    assert device.get(index.knn(k=1, box=[10], exclude_self=True).indices).tolist() == [
        [2],
        [0],
        [0],
    ]
