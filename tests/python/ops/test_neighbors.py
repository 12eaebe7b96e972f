import pickle

import numpy as np
import pytest
from checks import assert_close, conv_inputs, convolve

import nearfield as nf


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_wrapping_a_list_shares_it_and_counts_its_rows(device, dtype):
    indices = device.put(np.array([4, 2, -1, 0, -1], dtype))
    neighbors = nf.Neighbors(indices, device.put(np.array([0, 3, 3, 4], dtype)))

    assert neighbors.indices is indices
    assert neighbors.distances is None
    assert device.get(neighbors.counts).tolist() == [3, 0, 1]
    assert int(neighbors.overflow) == 0
    rows = device.get(neighbors.query_indices())
    np.testing.assert_array_equal(rows, np.array([0, 0, 0, 2, -1], dtype), strict=True)


def test_query_indices_across_runs_of_empty_rows(device, rng):
    lengths = rng.choice([0, 0, 0, 1, 2, 700], 300)
    splits = np.cumsum([0, *lengths])
    neighbors = nf.Neighbors(device.put(np.zeros(splits[-1], np.int64)), device.put(splits))
    expected = np.repeat(np.arange(300), lengths)
    np.testing.assert_array_equal(device.get(neighbors.query_indices()), expected)


@pytest.mark.parametrize(
    ("indices", "splits", "error", "message"),
    [
        ([0, 1, 2], [1, 3], ValueError, "splits must rise from 0 to 3, got 1 at position 0"),
        ([0, 1, 2], [0, 2, 1, 3], ValueError, "splits must rise .* got 1 at position 2"),
        ([0, 1, 2], [0, 4], ValueError, "splits must rise .* got 4 at position 1"),
        ([0, 1, 2], [0, 2], ValueError, "splits must cover all 3 indices"),
        ([0, -2, 2], [0, 3], IndexError, "indices must be -1 or greater, got -2 at position 1"),
        ([0.0], [0, 1], TypeError, "indices must be int32 or int64, got float64"),
        ([0], [0.0, 1.0], TypeError, "splits must be int32 or int64, got float64"),
        ([[0]], [0, 1], ValueError, r"indices must have shape \(num_pairs,\), got \(1, 1\)"),
        ([0], np.zeros(0, int), ValueError, "the length of splits must be at least 1"),
    ],
)
def test_a_bad_list_is_refused(device, indices, splits, error, message):
    with pytest.raises(error, match=f"^Neighbors: {message}"):
        nf.Neighbors(device.put(np.array(indices)), device.put(np.array(splits)))


@pytest.mark.parametrize("channels", [(4, 8), (32, 32), (32, 3)])
def test_unchecked_entries_are_skipped_and_never_followed(device, rng, channels):
    inputs = conv_inputs(rng, [4, 4, 0, 0], channels=channels)
    indices, clean = inputs.pop("indices"), inputs.pop("splits")
    bad = indices.copy()
    bad[[1, 2, 6]], indices[[1, 2, 6]] = [40, -(2**40), 2**32 + 1], -1
    splits = np.array([-(2**62), 4, 2**62, 9, 3])

    neighbors = nf.Neighbors(device.put(bad), device.put(splits), check=False)
    out = device.get(nf.continuous_conv(neighbors=neighbors, **device.put_all(inputs)))
    assert_close(out, convolve(device, indices=indices, splits=clean, **inputs))


def test_a_result_survives_pickling_as_between_data_loader_workers(rng):
    found = nf.radius_search(rng.random((30, 3)), radius=0.4)
    loaded = pickle.loads(pickle.dumps(found))
    np.testing.assert_array_equal(loaded.query_indices(), found.query_indices())
    np.testing.assert_array_equal(loaded.distances, found.distances)
