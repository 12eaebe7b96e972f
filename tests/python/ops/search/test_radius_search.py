import numpy as np
import pytest
import reference
from checks import check_search, rows_of, search
from clouds import (
    EXTREME_SCALES,
    METRICS,
    cloud,
    on_x_axis,
    picker,
    random_radius,
    random_search,
    squares_finitely,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


@settings(max_examples=250)
@given(seed=st.integers(0, 2**32))
def test_any_mix_of_options_equals_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, queries, options = random_search(rng)
    radius = random_radius(rng, points, queries)
    options |= {
        "max_neighbors": pick(None, None, None, 0, 1, 5, 40),
        "capacity": pick(None, None, None, 0, 37, 500, 5000),
        "sort": pick(None, "index", "distance"),
        "half": queries is None and np.isscalar(radius) and pick(False, False, True),
        "squared": pick(False, True),
        "return_distances": pick(False, True, True),
        "strict": pick(False, False, True),
    }
    check_search(device, points, queries, radius=radius, **options)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("per_query", [False, True])
def test_many_cells(device, rng, metric, dtype, per_query):
    points = cloud(rng, (3000, 3), "uniform", dtype)
    radius = rng.random(3000) * 0.15 if per_query else 0.09
    check_search(device, points, radius=radius, metric=metric)


@pytest.mark.parametrize("size", [3000, 20_000])
def test_half_lists_each_pair_once(device, rng, size):
    points = cloud(rng, (size, 3), "uniform", np.float32)
    whole, half = (search(device, points, radius=0.05, half=h, sort="index") for h in (False, True))
    upper = whole.indices >= np.repeat(np.arange(size), whole.counts)
    np.testing.assert_array_equal(half.indices, whole.indices[upper])
    np.testing.assert_array_equal(half.distances, whole.distances[upper])


@pytest.mark.parametrize("sort", [None, "index", "distance"])
@pytest.mark.parametrize("max_neighbors", [None, 700])
@pytest.mark.parametrize("return_distances", [False, True])
def test_long_rows(device, rng, sort, max_neighbors, return_distances):
    points = cloud(rng, (9000, 3), "clustered", np.float32).round(3)
    queries = points[:20] * np.linspace(0, 3, 20, dtype=np.float32)[:, None]
    options = {"sort": sort, "max_neighbors": max_neighbors, "return_distances": return_distances}
    found = check_search(device, points, queries, radius=0.3, **options)
    assert found.counts.max() > 5000


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_rows_of_every_length_are_cut_and_sorted(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    dim, dtype, kind = pick(2, 3, 3), pick("f4", "f8"), pick("uniform", "lattice", "clustered")
    points, queries = (cloud(rng, (size, dim), kind, dtype) for size in (6000, 120))
    options = {
        "radius": pick(0.1, 0.125, 0.2, 0.3, 0.5, rng.random(120) / 2),
        "metric": pick("l2", *METRICS),
        "max_neighbors": pick(None, 1, 32, 100, 300, 500),
        "capacity": pick(None, None, 3001),
        "sort": pick(None, "index", "distance"),
    }
    check_search(device, points, queries, **options)


@pytest.mark.parametrize("per_query", [False, True])
@pytest.mark.parametrize(("dtype", "scale", "shift"), EXTREME_SCALES)
def test_extreme_scales(device, rng, dtype, scale, shift, per_query):
    points = (rng.uniform(-1, 1, (300, 3)) * scale + shift).astype(dtype)
    for metric in METRICS:
        for radius in (0.0, 0.0625 * scale, 0.4 * scale):
            radii = np.full(300, radius, dtype) if per_query else radius
            checked = metric != "l2" or squares_finitely(radius, dtype)
            options = {"metric": metric, "max_neighbors": 200, "check": checked}
            check_search(device, points, radius=radii, **options)


def test_pairs_exactly_a_radius_apart_far_from_the_origin(device):
    for start in (0, 2**16, 2**21, -(2**22)):
        found = check_search(device, on_x_axis(start + 3 * np.arange(600)), radius=3.0)
        assert found.counts[1:-1].tolist() == [3] * 598


@pytest.mark.parametrize("per_query", [False, True])
@pytest.mark.parametrize("far", [1e5, 1e12, 3e38])
def test_an_outlier_disturbs_nothing(device, rng, far, per_query):
    points = cloud(rng, (500, 3), "uniform", np.float32)
    points[[0, 250]] = far
    found = check_search(device, points, radius=np.full(500, 0.1) if per_query else 0.1)
    assert rows_of(found)[0] == [0, 250]


def test_there_is_no_hidden_cap(device, rng):
    found = search(device, rng.random((50, 3), np.float32), radius=2.0)
    assert found.counts.tolist() == [50] * 50


def test_a_cap_keeps_the_nearest_and_shows_in_the_counts(device):
    points, origin = on_x_axis([3, 2, 1]), on_x_axis([0])
    found = search(device, points, origin, radius=5, max_neighbors=2, sort="distance")
    assert (rows_of(found), found.counts.tolist()) == ([[2, 1]], [3])

    options = {"radius": 10, "max_neighbors": 2, "exclude_self": True, "sort": "distance"}
    found = search(device, on_x_axis(range(5)), **options)
    assert rows_of(found) == [[1, 2], [0, 2], [1, 3], [2, 4], [3, 2]]


@pytest.mark.parametrize("cap", [2**31 - 1, 2**70])
def test_memory_follows_the_pairs_and_not_the_cap(device, rng, cap):
    points = rng.random((1000, 3), np.float32)
    capped = search(device, points, radius=0.1, max_neighbors=cap, sort="index")
    assert rows_of(capped) == rows_of(reference.radius_search(points, radius=0.1, sort="index"))


@pytest.mark.parametrize("sort", [None, "index", "distance"])
@pytest.mark.parametrize("max_neighbors", [None, 6])
def test_every_capacity_gives_the_start_of_the_full_result(device, rng, sort, max_neighbors):
    points = cloud(rng, (12, 3), "lattice", np.float32)
    for capacity in range(30):
        options = {"sort": sort, "max_neighbors": max_neighbors, "capacity": capacity}
        check_search(device, points, points[:2], radius=1.0, **options)


@pytest.mark.parametrize("sizes", [[3, 0, 2], [0, 3, 2], [3, 2, 0]])
def test_empty_clouds_in_a_ragged_batch(device, sizes):
    point_splits = np.cumsum([0, *sizes]).tolist()
    options = {"point_splits": point_splits, "query_splits": [0, 1, 3, 4]}
    found = check_search(device, on_x_axis([0] * 5), on_x_axis([0] * 4), radius=1, **options)
    assert found.counts.tolist() == np.repeat(sizes, [1, 2, 1]).tolist()


def test_many_small_clouds_in_one_place(device, rng):
    check_search(device, rng.random((400, 5, 3), np.float32), radius=0.6)


def test_a_batch_of_no_clouds(device):
    assert search(device, np.zeros((0, 5, 3), np.float32), radius=1).splits.tolist() == [0]
    assert search(device, on_x_axis([]), radius=1, point_splits=[0]).splits.tolist() == [0]


def test_distances_lose_nothing(device):
    found = search(device, on_x_axis([600000, 600003]), radius=3, exclude_self=True)
    assert found.distances.tolist() == [3, 3]

    points = on_x_axis(5e6 + np.array([0, 0.01, 0.03]), np.float64)
    assert rows_of(search(device, points, points[2:], radius=1, sort="distance")) == [[2, 1, 0]]

    points = on_x_axis([0, 400, 300], np.float16)
    found = check_search(device, points, points[:1], radius=500, sort="distance")
    assert (rows_of(found), found.distances.dtype) == ([[0, 2, 1]], np.float32)


def test_repeated_points_build_quickly(device):
    points = np.repeat(np.eye(3, dtype=np.float32), 100_000, axis=0)
    for radius in (0.1, np.float32([0.1])):
        found = search(device, points, points[-1:], radius=radius, max_neighbors=3, sort="index")
        assert (found.counts.tolist(), rows_of(found)) == ([100_000], [[200000, 200001, 200002]])
    nearest = nf.SpatialIndex(device.put(points)).knn(device.put(points[-1:]), k=2)
    assert device.get(nearest.indices).tolist() == [[200000, 200001]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("radius", [0.0, 1e-12, 2.0**-20, 2.0**-50])
def test_a_tiny_radius_finds_the_duplicates_in_a_lattice(device, dtype, radius):
    lattice = np.indices((40, 40, 40), dtype).reshape(3, -1).T
    found = search(device, np.concatenate([lattice, lattice[:100]]), radius=radius)
    assert found.counts.tolist() == [2] * 100 + [1] * 63_900 + [2] * 100


def test_the_order_does_not_depend_on_the_run_or_the_threads(device, rng):
    points = rng.random((150_000, 3), np.float32)
    before, runs = nf.get_num_threads(), []
    for threads in (1, 3):
        nf.set_num_threads(threads)
        runs.append(search(device, points, radius=0.015))
    nf.set_num_threads(before)
    for first, second in zip(*runs, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("scan", "radius"), [("room", 0.02), ("terrain", 1.5)])
def test_real_scans(device, shared, rng, scan, radius):
    points = np.load(shared / "data" / "scans.npz")[scan][:60_000]
    found = search(device, points, radius=radius, squared=True, index_dtype="int32")
    for row in rng.integers(0, len(points), 40):
        expected = reference.radius_search(
            points, points[[row]], radius=radius, squared=True, sort="index"
        )
        pairs = slice(*found.splits[row : row + 2])
        order = np.argsort(found.indices[pairs])
        np.testing.assert_array_equal(found.indices[pairs][order], expected.indices)
        np.testing.assert_array_equal(found.distances[pairs][order], expected.distances)
