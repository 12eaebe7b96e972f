"""Points with more than three coordinates, in clouds large enough for the tree to prune."""

import numpy as np
import pytest
import reference
import search_reference
from checks import assert_equal
from clouds import METRICS, cloud, picker, random_splits
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


def random_case(rng, device):
    """The index, or what stands for it, the points, the queries and the options."""
    pick = picker(rng)
    dim, dtype = pick(4, 5, 6, 13, 70), pick(np.float32, np.float32, np.float64)
    kind = pick("uniform", "lattice", "clustered", "holed") if dim < 70 else "uniform"
    scales = np.where(rng.permutation(dim) < 4, 1, pick(1 / 8, 1 / 64)).astype(dtype)
    points = cloud(rng, (pick(40, 1100, 2500), dim), kind, dtype) * scales
    queries = pick(None, cloud(rng, (pick(1, 70, 300), dim), kind, dtype) * scales)
    if queries is None:
        points = points[:700]
    splits = pick(None, random_splits(rng, len(points), 4))
    options = {
        "metric": pick("l2", *METRICS),
        "exclude_self": queries is None and pick(False, True),
        "exclude_coincident": pick(False, False, True),
    }
    if splits is not None and queries is not None:
        options["query_splits"] = random_splits(rng, len(queries), 4)
    index = nf.SpatialIndex(device.put(points), point_splits=device.put(splits))
    return index, points, queries, options, {} if splits is None else {"point_splits": splits}


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_knn_equals_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    index, points, queries, options, splits = random_case(rng, device)
    options |= {"k": picker(rng)(1, 7, 20, 40, 600), "max_radius": picker(rng)(None, None, 0.25)}
    found = index.knn(device.put(queries), **device.put_all(options))
    indices, distances = search_reference.knn(points, queries, **options, **splits)
    assert_equal(device.get(found.indices), indices)
    assert_equal(device.get(found.distances), distances)


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_radius_search_equals_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    index, points, queries, options, splits = random_case(rng, device)
    options |= {
        "radius": pick(0.125, 0.3, rng.random(len(points if queries is None else queries)) / 3),
        "sort": pick("index", "distance"),
        "max_neighbors": pick(None, None, 5),
        "capacity": pick(None, None, 203),
    }
    found = index.radius_search(device.put(queries), **device.put_all(options))
    expected = reference.radius_search(points, queries, **options, **splits)
    for name in "counts", "splits", "indices", "distances":
        assert_equal(device.get(getattr(found, name)), getattr(expected, name))


@pytest.mark.parametrize("separate", [False, True])
def test_coordinates_with_colours(device, rng, separate):
    points, others = np.float32(rng.random((2, 40_000, 6)) * [1, 1, 1, 255, 255, 255])
    queries = others if separate else points
    arrays = device.put(points), device.put(others if separate else None)
    rows = np.r_[0, rng.integers(0, len(points), 20), len(points) - 1]

    indices, distances = search_reference.knn(points, queries[rows], k=16)
    found = nf.knn(*arrays, k=16)
    assert_equal(device.get(found.indices)[rows], indices)
    assert_equal(device.get(found.distances)[rows], distances)

    balls, counts = search_reference.ball_query(points, queries[rows], radius=9, nsample=8)
    assert_equal(device.get(nf.ball_query(*arrays, radius=9, nsample=8))[rows], balls)
    found = nf.radius_search(*arrays, radius=9, strict=True)
    assert_equal(np.minimum(device.get(found.counts)[rows], 8), counts)


def test_one_point_repeated(device):
    found = nf.knn(device.put(np.ones((50_000, 5), np.float32)), k=3)
    assert_equal(device.get(found.indices), np.tile(np.arange(3), (50_000, 1)))
