import itertools

import numpy as np
import pytest
from checks import assert_equal

import nearfield as nf


def scene(rng, dtype):
    table = np.where(rng.random((2, 5, 6, 7)) < 0.6, rng.integers(0, 50, (2, 5, 6, 7)), -3)
    points, queries = (rng.integers(0, 4, (count, 3)).astype(dtype) for count in (50, 80))
    return points, queries, rng.integers(-1, [3, 7, 8, 9], (80, 4)), np.int32(table)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("reach", [0, (1, 0, 2), 9])
def test_it_equals_a_walk_through_the_table(any_device, rng, dtype, reach):
    points, queries, cells, table = arrays = scene(rng, dtype)
    expected = np.full((80, 4), -1, np.int32)
    for row, (batch, *own) in enumerate(cells):
        near = (abs(np.indices(table.shape[1:]).T - own) <= reach).all(-1).T
        entries = table[batch][near] if 0 <= batch < 2 else []
        hits = (x for x in entries if x >= 0 and ((points[x] - queries[row]) ** 2).sum() <= 4)
        for slot, hit in enumerate(itertools.islice(hits, 4)):
            expected[row, slot] = hit
    found = nf.voxel_query(*map(any_device.put, arrays), reach=reach, radius=2, nsample=4)
    assert_equal(any_device.get(found), expected)


def test_an_entry_past_the_points(any_device):
    arrays = np.zeros((2, 3)), np.zeros((1, 3)), np.zeros((1, 4), int), np.array([[[[2, 1]]]])
    arrays, options = (
        [any_device.put(x.astype("f4") if x.dtype == float else x) for x in arrays],
        {"radius": 1, "nsample": 2},
    )
    with pytest.raises(IndexError, match=r"^voxel_query: table must name one of 2 points, got 2"):
        nf.voxel_query(*arrays, reach=1, **options)
    assert any_device.get(
        nf.voxel_query(*arrays, reach=2**70, check=False, **options)
    ).tolist() == [[1, -1]]
    with pytest.raises(ValueError, match=r"^voxel_query: reach must be 1 or 3 numbers"):
        nf.voxel_query(*arrays, reach=(1, 1), **options)
