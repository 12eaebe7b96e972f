"""Runs an op on a device and compares it with the reference."""

import numpy as np
import reference
import search_reference
import torch

import nearfield as nf


def fetch(device, found):
    distances = None if found.distances is None else device.get(found.distances)
    indices, splits, counts = map(device.get, (found.indices, found.splits, found.counts))
    return reference.Found(indices, splits, distances, counts, int(found.overflow))


def search(device, points, queries=None, **options):
    found = nf.radius_search(device.put(points), device.put(queries), **device.put_all(options))
    return fetch(device, found)


def rows_of(found):
    return [row.tolist() for row in np.split(found.indices, found.splits[1:])[:-1]]


def in_index_order(found):
    row = np.searchsorted(found.splits, np.arange(len(found.indices)), side="right")
    order = np.lexsort((found.indices, row))
    distances = None if found.distances is None else found.distances[order]
    return found._replace(indices=found.indices[order], distances=distances)


def check_search(
    device,
    points,
    queries=None,
    *,
    index_dtype="int64",
    return_distances=True,
    check=True,
    **options,
):
    expected = reference.radius_search(points, queries, **options)
    options |= {"index_dtype": index_dtype, "return_distances": return_distances, "check": check}
    found = search(device, points, queries, **options)

    np.testing.assert_array_equal(found.counts, expected.counts, strict=True)
    np.testing.assert_array_equal(found.splits, expected.splits, strict=True)
    assert found.overflow == expected.overflow
    if options.get("sort") is None:
        found, expected = in_index_order(found), in_index_order(expected)
    np.testing.assert_array_equal(found.indices, expected.indices.astype(index_dtype), strict=True)
    if return_distances:
        np.testing.assert_array_equal(found.distances, expected.distances, strict=True)
    else:
        assert found.distances is None
    return found


def conv_inputs(rng, lengths, *, num_points=40, size=(4, 4, 4), channels=(5, 6), dtype=np.float32):
    """Random rows of the given lengths, with repeats, and some pairs beyond the extent."""
    return {
        "features": rng.standard_normal((num_points, channels[0])).astype(dtype),
        "filters": rng.standard_normal((*size, *channels)).astype(dtype),
        "points": rng.random((num_points, 3)).astype(dtype),
        "out_points": rng.random((len(lengths), 3)).astype(dtype),
        "indices": rng.integers(0, num_points, sum(lengths)),
        "splits": np.cumsum([0, *lengths]),
        "extent": 1.7,
    }


def convolve(device, *, indices, splits, **arguments):
    neighbors = nf.Neighbors(device.put(indices), device.put(splits))
    return device.get(nf.continuous_conv(neighbors=neighbors, **device.put_all(arguments)))


def assert_close(actual, expected, tolerance=1e-5):
    """The contract: within a share of the largest value."""
    atol = tolerance * abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)


def check_conv(device, **arguments):
    out = convolve(device, **arguments)
    assert out.dtype == arguments["features"].dtype
    tolerance = 1e-13 if out.dtype == np.float64 else 1e-5
    assert_close(out, reference.continuous_conv(**arguments), tolerance)
    return out


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def check_knn(
    device, points, queries=None, *, index_dtype="int64", return_distances=True, **options
):
    indices, distances = search_reference.knn(points, queries, **options)
    options |= {"index_dtype": index_dtype, "return_distances": return_distances}
    found = nf.knn(device.put(points), device.put(queries), **device.put_all(options))
    assert_equal(device.get(found.indices), indices.astype(index_dtype))
    if return_distances:
        assert_equal(device.get(found.distances), distances)
    else:
        assert found.distances is None
    return indices


def scratch_of(work):
    """The most that PyTorch's allocator lends to `work` beyond its result."""
    torch.cuda.reset_peak_memory_stats()
    result = work()
    return result, torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


def image_rows(device, found, rows=None):
    """Of a periodic search: each row's (distance, index, *shift), or those of some rows."""
    indices, distances, shifts = map(device.get, (found.indices, found.distances, found.shifts))
    if isinstance(found, nf.Neighbors):
        splits = device.get(found.splits)
    else:
        splits = range(0, indices.size + 1, indices.shape[-1])
    columns = distances.ravel(), indices.ravel(), *shifts.reshape(indices.size, shifts.shape[-1]).T

    def pairs(row):
        own = (column[splits[row] : splits[row + 1]].tolist() for column in columns)
        return [pair for pair in zip(*own, strict=True) if pair[1] >= 0]

    return list(map(pairs, range(len(splits) - 1) if rows is None else rows))
