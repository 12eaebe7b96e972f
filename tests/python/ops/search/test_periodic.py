import itertools

import numpy as np
import pytest
import reference
import search_reference
from checks import assert_equal, image_rows
from clouds import METRICS, cloud, picker
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf


def random_case(rng):
    """Clouds within two cells of the origin, in boxes that are more than 0.7 thick."""
    pick = picker(rng)
    dim, dtype, kind = pick(1, 2, 3, 3, 3), pick("f4", "f8"), pick("uniform", "lattice", "holed")
    points = 2 * cloud(rng, (pick(0, 1, 7, 20), dim), kind, dtype)
    queries = pick(None, 2 * cloud(rng, (pick(0, 5), dim), kind, dtype))
    skew = pick(rng.uniform(-0.12, 0.12, (dim, dim)), rng.integers(-1, 2, (dim, dim)) / 16)
    box = pick(rng.integers(4, 7, dim) / 4, np.eye(dim)[rng.permutation(dim)] + skew).astype(dtype)
    options = {
        "periodic": pick(True, True, False, (rng.random(dim) < 0.6).tolist()),
        "metric": pick("l2", *METRICS),
        "exclude_self": queries is None and pick(False, True),
        "exclude_coincident": pick(False, False, True),
    }
    return points, queries, box, options


@given(seed=st.integers(0, 2**32))
def test_radius_search_equals_trying_every_image(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, queries, box, options = random_case(rng)
    options |= {"radius": pick(0.0, 0.5, 1.0, 1.25), "half": queries is None and pick(False, True)}
    rows = search_reference.images(points, queries, box, cells=5, **options)
    cap, sort = pick(None, None, 3), pick("index", "distance")
    arrays = device.put(points), device.put(queries)
    found = nf.radius_search(
        *arrays, box=device.put(box), squared=True, max_neighbors=cap, sort=sort, **options
    )
    order = (lambda pair: pair[1:]) if sort == "index" else None
    assert image_rows(device, found) == [sorted(row[:cap], key=order) for row in rows]
    assert device.get(found.counts).tolist() == [len(row) for row in rows]

    vectors = device.get(nf.pair_vectors(*arrays, found, box=box))
    assert_equal(reference.distances_to(0, vectors, options["metric"]), device.get(found.distances))


@given(seed=st.integers(0, 2**32))
def test_knn_equals_trying_every_image(device, seed):
    rng = np.random.default_rng(seed)
    points, queries, box, options = random_case(rng)
    k, radius = picker(rng)(1, 3, 7), picker(rng)(None, None, 0.75)
    rows = search_reference.images(
        points, queries, box, radius=radius or 5.0, cells=8 if len(box) < 3 else 5, **options
    )
    arrays = device.put(points), device.put(queries)
    found = image_rows(
        device, nf.knn(*arrays, k=k, max_radius=radius, box=box, squared=True, **options)
    )
    # Beyond this, the reference has not tried every image.
    sure = 1.5 ** (2 if options["metric"] == "l2" else 1)
    for actual, expected in zip(found, rows, strict=True):
        assert [p for p in actual if p[0] <= sure] == [p for p in expected[:k] if p[0] <= sure]
        assert len(actual) >= len(expected[:k])


def test_one_point_has_32_images(device):
    point = device.put(np.float32([[0.3, 0.5, 0.9]]))
    found = nf.radius_search(point, radius=2.1, box=[1, 1, 1], exclude_self=True, sort="distance")
    (row,) = image_rows(device, found)
    assert len(row) == 32
    assert row[:2] == [(1, 0, -1, 0, 0), (1, 0, 0, -1, 0)]
    assert image_rows(device, nf.knn(point, k=32, box=[1, 1, 1], exclude_self=True)) == [row]
    assert nf.radius_search(point, radius=2.1, box=[1, 1, 1], half=True).indices.shape == (17,)


def test_a_large_cloud_equals_its_copies_side_by_side(device, rng):
    points = (rng.integers(0, 1024, (3000, 3)) / 1024).astype(np.float32)
    shifts = np.array(list(itertools.product([-1, 0, 1], repeat=3)))
    copies = (points[:, None] + shifts).astype(np.float32).reshape(-1, 3)
    expected = nf.knn(copies, points, k=12)
    found = nf.knn(device.put(points), k=12, box=[1, 1, 1])
    assert_equal(device.get(found.indices), expected.indices // 27)
    assert_equal(device.get(found.shifts), shifts[expected.indices % 27].astype(np.int32))
    found = nf.radius_search(device.put(points), radius=0.1, box=[1, 1, 1])
    assert_equal(device.get(found.counts), nf.radius_search(copies, points, radius=0.1).counts)


@pytest.mark.parametrize("dense", [False, True])
def test_each_cloud_has_its_own_box(device, rng, dense):
    points = rng.random((2, 9, 4))
    boxes = np.stack([np.eye(4), 0.8 * np.eye(4) + 0.03])
    given, splits = (points, None) if dense else (points.reshape(-1, 4), [0, 9, 18])
    given = device.put(given)
    options = {"radius": 0.7, "sort": "distance", "squared": True, "point_splits": splits}
    found = nf.radius_search(given, box=device.put(boxes), **options)
    expected = [
        [(d, j + (0 if dense else 9 * b), *shift) for d, j, *shift in row]
        for b in range(2)
        for row in search_reference.images(points[b], None, boxes[b], radius=0.7, cells=3)
    ]
    assert image_rows(device, found) == expected
    vectors = device.get(nf.pair_vectors(given, None, found, box=boxes))
    assert_equal(reference.distances_to(0, vectors, "l2"), device.get(found.distances))


def test_points_far_outside_the_box(device):
    points = device.put(np.float32([[0.25], [5000.5], [-70_000]]))
    rows = image_rows(device, nf.knn(points, k=2, box=[1], exclude_self=True))
    assert rows[0] == [(0.25, 1, -5000), (0.25, 2, 70_000)]


@pytest.mark.parametrize("dim", [2, 3, 4])
@pytest.mark.parametrize("own_queries", [False, True])
def test_a_few_far_atoms_among_many(device, rng, dim, own_queries):
    size, box = 6000, np.diag(np.float32([3, 2.5, 3.5, 3][:dim]))
    cells = np.zeros((2 * size, dim), int)
    far = [3, 1000, size + 7]
    cells[far] = rng.integers(-60_000, 60_000, (3, dim))
    points, others = np.split(((rng.random((2 * size, dim)) + cells) @ box).astype(np.float32), 2)
    queries, query_cells = (others, cells[size:]) if own_queries else (points, cells[:size])
    radius = 2.2 * (20 / size) ** (1 / dim)
    arrays = device.put(points), device.put(others) if own_queries else None
    options = {"box": box, "squared": True}
    within = image_rows(
        device, nf.radius_search(*arrays, radius=radius, sort="distance", **options)
    )
    nearest = image_rows(device, nf.knn(*arrays, k=5, **options))

    around = np.array(list(itertools.product([-1, 0, 1], repeat=dim)))
    index = np.repeat(np.arange(size), len(around))
    beside = [i for i, row in enumerate(within) if any(pair[1] in far for pair in row)]
    assert len(beside) > 4
    for i in [0, 3, 7, 1000, *beside[:4]]:
        shifts = np.tile(around, (size, 1)) + query_cells[i] - cells[index]
        row = search_reference.image_row(
            points, i, queries[i], box, index, shifts, radius=1.0, metric="l2"
        )
        assert within[i] == [pair for pair in row if pair[0] <= np.float32(radius) ** 2]
        assert nearest[i] == row[:5]


@pytest.mark.parametrize("dim", [1, 2, 3, 4])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("far", [3_000, 100_000])
def test_rounding_far_from_the_box_loses_no_pair(device, rng, dim, metric, far):
    size = 300 if dim < 4 else 100
    box = (3.3 * np.eye(dim) + rng.uniform(-0.3, 0.3, (dim, dim))).astype(np.float32)
    cells = rng.choice([-1, 1], (size, dim)) * rng.integers(far // 2, far, (size, dim))
    points = ((rng.uniform(0.1, 0.9, (size, dim)) + cells) @ box).astype(np.float32)
    radius, options = 0.3 * dim, {"box": box, "squared": True, "metric": metric}
    within = nf.radius_search(device.put(points), radius=radius, sort="distance", **options)
    nearest = nf.knn(device.put(points), k=3, **options)

    around = np.array(list(itertools.product([-1, 0, 1], repeat=dim)))
    index = np.repeat(np.arange(size), len(around))
    within, nearest = image_rows(device, within), image_rows(device, nearest)
    for i in range(size):
        shifts = np.tile(around, (size, 1)) + cells[i] - cells[index]
        arguments = points, i, points[i], box, index, shifts
        assert within[i] == search_reference.image_row(*arguments, radius=radius, metric=metric)
        assert nearest[i] == search_reference.image_row(*arguments, radius=3, metric=metric)[:3]


@pytest.mark.parametrize("radii", [(0.2, 0.25, 0.3), (0.0, 0.05, 0.05, 0.3), (0.01,) * 50 + (0.9,)])
@pytest.mark.parametrize("cap", [None, 4])
def test_each_query_may_have_its_own_radius(device, rng, radii, cap):
    points, box = rng.random((400, 3)).astype(np.float32), np.eye(3, dtype=np.float32)
    radius = np.resize(np.float32(radii), len(points))
    rows = search_reference.images(points, None, box, radius=max(radii), cells=1)
    expected = [
        [p for p in row if p[0] <= r * r][:cap] for row, r in zip(rows, radius, strict=True)
    ]
    options = {"box": box, "squared": True, "sort": "distance", "max_neighbors": cap}
    found = nf.radius_search(device.put(points), radius=device.put(radius), **options)
    assert image_rows(device, found) == expected


def test_a_slab_needs_no_vector_on_its_open_axis(device):
    points = device.put(np.float32([[0, 0], [0, 7]]))
    found = nf.radius_search(points, radius=1, box=[1, 0], periodic=[True, False])
    assert device.get(found.counts).tolist() == [3, 3]


def test_capacity_pads_the_shifts_with_zeros(device):
    point = device.put(np.zeros((1, 1), np.float32))
    for capacity, shifts in [(2, [-1, 0]), (5, [-1, 0, 1, 0, 0])]:
        found = nf.radius_search(point, radius=1, box=[1], sort="index", capacity=capacity)
        assert device.get(found.shifts).ravel().tolist() == shifts
