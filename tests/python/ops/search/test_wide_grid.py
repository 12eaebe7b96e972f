"""Clouds with more than three coordinates that are large and even enough for a cell list."""

import itertools

import numpy as np
import reference
import search_reference
from checks import assert_equal, image_rows
from clouds import METRICS, picker
from hypothesis import given, settings
from hypothesis import strategies as st

import nearfield as nf


def flattened(rng, size, dim, spread):
    """Points that are nearly flat on all but `spread` axes, with ties and some that are bad."""
    scales = np.where(rng.permutation(dim) < spread, 1, 1 / 256)
    points = rng.integers(0, 512, (size, dim)) / 512 * scales
    points[rng.integers(0, size, 9), rng.integers(0, dim, 9)] = [np.nan, np.inf, -np.inf] * 3
    return points


@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_radius_search_equals_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    dim, spread = pick(4, 5, 8, 19), pick(1, 2, 3, 4, 5)
    size = 3000 if device.name.startswith("sycl") else 20_000  # Its CPU device is slow.
    scale, dtype = pick((1, "f4"), (2.0**40, "f4"), (2.0**-300, "f8"), (1, "f8"))
    both = flattened(rng, 2 * size, dim, spread)
    both[rng.integers(0, 2 * size, 4)] = [[-1e4], [1e4], [1e4], [1.5]]
    points, others = np.split((both * scale).astype(dtype), 2)
    queries = pick(None, others)
    cut = pick(size, size // 3)
    options = {
        "radius": pick(0, 0.5, 0.5, 1) * (40 / size) ** (1 / min(spread, dim)) * scale,
        "metric": pick("l2", *METRICS),
        "exclude_coincident": pick(False, False, True),
        "strict": pick(False, True),
        "sort": pick("index", "distance"),
        "max_neighbors": pick(None, None, 5),
    }
    splits = {} if cut == size else {"point_splits": [0, cut, size]}
    if queries is not None and splits:
        splits["query_splits"] = splits["point_splits"]
    found = nf.radius_search(device.put(points), device.put(queries), **options, **splits)

    asked = points if queries is None else queries
    odd = np.flatnonzero(~(np.abs(asked / scale) <= 1).all(axis=1))
    rows = np.sort(np.r_[0, rng.integers(0, size, 25), odd, size - 1])
    parts = {"point_splits": [0, cut, size], "query_splits": [0, (rows < cut).sum(), len(rows)]}
    expected = reference.radius_search(points, asked[rows], **options, **parts)
    ends = device.get(found.splits)
    slots = np.concatenate([np.arange(ends[row], ends[row + 1]) for row in rows])
    assert_equal(device.get(found.counts)[rows], expected.counts)
    assert_equal(device.get(found.indices)[slots], expected.indices)
    assert_equal(device.get(found.distances)[slots], expected.distances)


def test_a_capacity_keeps_the_start_of_the_result(device, rng):
    points = device.put(flattened(rng, 20_000, 5, 3).astype(np.float32))
    options = {"radius": 0.06, "sort": "index", "max_neighbors": 9, "half": True}
    whole = device.get(nf.radius_search(points, **options).indices)
    for capacity in range(50_000, 50_003):
        start = nf.radius_search(points, capacity=capacity, **options)
        assert_equal(device.get(start.indices), whole[:capacity])


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32))
def test_searches_in_a_box_equal_trying_every_image(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    dim, spread, size, dtype = pick(4, 4, 5), pick(3, 4), 2000, pick("f4", "f8")
    box = (np.eye(dim) + pick(0, 1) * rng.integers(-1, 2, (dim, dim)) / 16).astype(dtype)
    periodic = pick(np.ones(dim, bool), np.arange(dim) != rng.integers(dim))
    cells = rng.integers(-2, 3, (size, dim)) * periodic * pick(0, 1)
    shares = np.nan_to_num(flattened(rng, size, dim, spread), posinf=0, neginf=0) * 0.99 + 0.001
    points = ((shares + cells) @ box).astype(dtype)
    points[5, 1] = np.nan
    flags = {"metric": pick("l2", *METRICS), "exclude_self": pick(False, True)}
    options = {"box": box, "periodic": periodic.tolist(), "squared": True, **flags}
    k, cap = pick(3, 16, 21), pick(None, 4)
    within = nf.radius_search(
        device.put(points), radius=0.15, sort="distance", max_neighbors=cap, **options
    )
    within, nearest = (
        image_rows(device, found) for found in (within, nf.knn(device.put(points), k=k, **options))
    )

    around = np.array(list(itertools.product(*[range(-on, on + 1) for on in periodic.tolist()])))
    index = np.repeat(np.arange(size), len(around))
    for i in [5, *rng.integers(0, size, 5)]:
        images = i, points[i], box, index, np.tile(around, (size, 1)) + cells[i] - cells[index]
        assert within[i] == search_reference.image_row(points, *images, radius=0.15, **flags)[:cap]
        assert nearest[i] == search_reference.image_row(points, *images, radius=0.7, **flags)[:k]
