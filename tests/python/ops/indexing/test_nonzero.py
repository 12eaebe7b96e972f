import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_cases import NUMBERS, arrays, assert_same, place, random_array

import nearfield as nf


def expected(x):
    return np.argwhere(x).T.astype(np.int64)


@given(x=arrays(NUMBERS), capacity=st.integers(0, 40), density=st.sampled_from([0.5, 0.1, 1, 0]))
def test_any_array(device, x, capacity, density):
    x[np.random.default_rng(capacity).random(x.shape) >= density] = 0
    full = expected(x)
    assert_same(device, nf.nonzero(place(device, x)), full)

    indices, count = nf.nonzero(place(device, x), capacity=capacity)
    padded = np.concatenate([full, np.full((x.ndim, capacity), -1)], axis=1)
    assert_same(device, indices, padded[:, :capacity])
    assert_same(device, count, np.int64(full.shape[1]))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_many_tiles_of_every_density(device, rng, dtype):
    x = random_array(rng, (5, 257, 131), dtype)
    x[x == 0] = 1
    x[rng.random(x.shape) >= np.array([1, 0.5, 0, 0.01, 0.9])[:, None, None]] = 0
    on_device = device.put(x)
    assert_same(device, nf.nonzero(on_device), expected(x))
    assert_same(device, nf.nonzero(on_device[::-1, :, 1::2]), expected(x[::-1, :, 1::2]))
    assert_same(device, nf.nonzero(on_device[1:]), expected(x[1:]))  # dense, but not aligned
    assert_same(device, nf.nonzero(on_device, capacity=45_001)[0], expected(x)[:, :45_001])


@pytest.mark.parametrize("dtype", NUMBERS[1:])
def test_every_bit_counts_but_the_sign_of_a_float(device, dtype):
    bits = 8 * np.dtype(dtype).itemsize
    x = np.packbits(np.eye(bits, dtype=np.uint8), axis=1).view(dtype)[:, 0]
    x = np.tile(x, 40_000 // bits)
    assert_same(device, nf.nonzero(device.put(x)), expected(x))


@pytest.mark.parametrize("count", [2047, 2048, 2049, 8193, 12_289])
def test_counts_at_which_a_tile_changes_its_method(device, count):
    x = np.arange(70_000) % 2**15 < count
    assert_same(device, nf.nonzero(device.put(x)), expected(x))


def test_values_compare_in_their_own_type(device):
    x = np.array([1e-60, -0.0, np.nan, 0.0, 5e-324, -np.inf])
    assert_same(device, nf.nonzero(device.put(x)), [[0, 2, 4, 5]])


def test_sixteen_dimensions(device, rng):
    x = rng.random((2,) * 16) < 0.1
    flips = (slice(None, None, -1), slice(None)) * 8
    assert_same(device, nf.nonzero(device.put(x)[flips]), expected(x[flips]))
    with pytest.raises(ValueError, match="nonzero: x may have at most 16 dimensions, got 17"):
        nf.nonzero(device.put(x[None]))


def test_bad_input(device):
    with pytest.raises(TypeError, match="nonzero: x must hold numbers or booleans, got void24"):
        nf.nonzero(device.put(np.zeros(2, "V3")))
    with pytest.raises(ValueError, match="nonzero: capacity must be at least 0, got -1"):
        nf.nonzero(device.put(np.ones(2)), capacity=-1)
