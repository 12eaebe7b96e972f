import numpy as np
import pytest
from checks import fetch, rows_of, search

import nearfield as nf


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("num_rows", "num_points"), [(0, 3), (1, 1), (9, 256), (700, 5000)])
def test_rows_keep_the_order_of_their_pairs(device, rng, dtype, num_rows, num_points):
    lengths = rng.choice([0, 1, 2, 200], num_rows)
    indices = np.append(rng.integers(-1, num_points, lengths.sum()), [-1, -1]).astype(dtype)
    neighbors = nf.Neighbors(device.put(indices), device.put(np.cumsum([0, *lengths])))

    found, order = neighbors.transpose(num_points, return_order=True)

    expected = np.argsort(np.where(indices < 0, num_points, indices), kind="stable").astype(dtype)
    rows = np.where(indices < 0, -1, np.repeat(np.arange(num_rows + 1), [*lengths, 2]))
    counts = np.bincount(indices[indices >= 0], minlength=num_points)
    np.testing.assert_array_equal(device.get(order), expected, strict=True)
    arrays = rows[expected].astype(dtype), np.cumsum([0, *counts]), None, counts, 0
    np.testing.assert_equal(tuple(fetch(device, found)), arrays)


@pytest.mark.parametrize("batch", [(), (3,), (0,)])
def test_it_equals_the_search_the_other_way_round(device, rng, batch):
    points, queries = rng.random((*batch, 70, 3)), rng.random((*batch, 40, 3))
    options = {"radius": 0.2, "sort": "index", "capacity": 900}
    found = nf.radius_search(device.put(points), device.put(queries), **options)
    expected = search(device, queries, points, **options)
    np.testing.assert_equal(fetch(device, found.transpose()), expected)
    np.testing.assert_equal(fetch(device, found.transpose().transpose()), fetch(device, found))


def test_the_number_of_points(device):
    lists = device.put(np.array([2, 0, 2])), device.put(np.array([0, 1, 3]))
    assert rows_of(fetch(device, nf.Neighbors(*lists).transpose())) == [[1], [], [0, 1]]
    assert rows_of(fetch(device, nf.Neighbors(*lists, check=False).transpose(2))) == [[1], []]
    with pytest.raises(ValueError, match=r"^transpose: num_points must be at least 3, got 2"):
        nf.Neighbors(*lists).transpose(2)
    with pytest.raises(ValueError, match=r"^transpose: num_points must be given"):
        nf.Neighbors(*lists, check=False).transpose()
    with pytest.raises(ValueError, match=r"^transpose: num_points .* must be at most"):
        nf.Neighbors(*lists).transpose(2**31)
    with pytest.raises(TypeError, match=r"^transpose: num_points must be an integer"):
        nf.Neighbors(*lists).transpose(3.0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("num_points", [1, 1000, 1024, 2**20 - 1, 2**21])
def test_a_long_list_with_stretches_of_empty_rows(device, rng, dtype, num_points):
    lengths = np.repeat(rng.choice([0, 0, 1, 5, 700], 60), 50)
    indices = rng.integers(0, num_points, lengths.sum()).astype(dtype)
    indices[rng.random(len(indices)) < 0.3] = num_points - 1
    neighbors = nf.Neighbors(device.put(indices), device.put(np.r_[0, lengths.cumsum()]))
    found, order = neighbors.transpose(num_points, return_order=True)
    rows, expected = np.repeat(np.arange(len(lengths)), lengths), np.argsort(indices, kind="stable")
    assert len(rows) > 2**18
    np.testing.assert_array_equal(device.get(order), expected)
    np.testing.assert_array_equal(device.get(found.indices), rows[expected])
    counts = np.bincount(indices, minlength=num_points)
    np.testing.assert_array_equal(device.get(found.splits), np.r_[0, counts.cumsum()])


def test_a_long_list_of_several_clouds_with_unused_slots(device, rng):
    points, queries = rng.random((5, 700, 3)), rng.random((5, 400, 3))
    queries[[0, 3]] += 9
    options = {"radius": 0.2, "sort": "index", "capacity": 30_000}
    found = nf.radius_search(device.put(points), device.put(queries), **options)
    expected = search(device, queries, points, **options)
    assert 10_000 < expected.splits[-1] < 30_000
    np.testing.assert_equal(fetch(device, found.transpose()), expected)


def test_a_list_of_millions_of_pairs(any_device, rng):
    indices = rng.integers(0, 2**16, 5_000_000, dtype=np.int32)
    lists = any_device.put(indices), any_device.put(np.arange(0, len(indices) + 1, 10))
    found = nf.Neighbors(*lists).transpose(2**16)
    expected = np.argsort(indices.astype(np.uint16), kind="stable") // 10
    np.testing.assert_array_equal(any_device.get(found.indices), expected)
