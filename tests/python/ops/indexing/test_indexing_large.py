"""Sizes at which 32-bit offsets end, and at which other kernels take over."""

import numpy as np
import pytest
from index_cases import assert_same, random_array

import nearfield as nf
from nearfield import _core

HUGE = 2**31 + 8


@pytest.fixture
def large(device):
    """The fastest kernels of each device, and on a GPU, where they take no time, all."""
    info = nf.device_info(device.name)
    if info["memory"] < 8 << 30:
        pytest.skip("needs 8 GiB")
    if not info["is_gpu"] and device.kernels != _core.kernel_sets(device.name)[0]:
        pytest.skip("too slow")
    return device


def test_more_than_2_to_the_31_elements(large):
    x = nf.asarray(np.zeros((2, HUGE // 2), np.uint8), device=large.name)
    x[[1, 1], [-11, -1]] = [3, 4]
    assert_same(large, nf.nonzero(x), [[1, 1], [HUGE // 2 - 11, HUGE // 2 - 1]])
    swapped = x[[1, 0]]
    assert_same(large, swapped[:, -11::10], np.array([[3, 4], [0, 0]], np.uint8))
    del x
    swapped[[1, 0], -2] = [5, 6]
    assert_same(large, swapped[[[0], [1]], [-2, -1]], np.array([[6, 4], [5, 0]], np.uint8))


@pytest.mark.parametrize("size", [2**31 - 2, HUGE])
def test_only_the_last_of_2_to_the_31_bytes(large, size):
    x = nf.asarray(np.zeros(size, bool), device=large.name)
    x[[size - 1]] = True
    assert_same(large, nf.nonzero(x), [[size - 1]])


def test_more_than_2_to_the_31_results(large):
    if nf.device_info(large.name)["memory"] < 64 << 30 or large.name == "cpu":
        pytest.skip("needs a GPU with 64 GiB")
    x = nf.asarray(np.ones(HUGE, np.uint8), device=large.name)
    found = nf.nonzero(x)
    assert found.shape == (1, HUGE)
    assert_same(large, found[0, 7 :: 2**20], np.arange(7, HUGE, 2**20))
    x[-1] = 9
    assert_same(large, x[found[0, 1:]][-2:], np.array([1, 9], np.uint8))
    x[found[0]] = x[::-1]
    assert_same(large, x[[0, 1, -1]], np.array([9, 1, 1], np.uint8))


@pytest.mark.parametrize("size", [2**31 - 2, HUGE])
def test_a_count_around_2_to_the_31(large, size):
    indices, count = nf.nonzero(large.put(np.ones(size, bool)), capacity=3)
    assert_same(large, indices, [[0, 1, 2]])
    assert int(count) == size


@pytest.mark.parametrize(("width", "step"), [(3, 1), (2, -1), (1, 1)])
def test_short_rows_in_more_memory_than_a_cache(large, rng, width, step):
    size = 16_000_003 // width
    x = np.zeros((size, width), np.float32)
    index = rng.permutation(size)[: size // 3]
    values = random_array(rng, (len(index), width), "f4")
    target = nf.asarray(x.copy(), device=large.name)
    for last in (size, index[-1], index[0]):  # out of range, distinct, a repeat
        index[-1] = last
        if last == size:
            with pytest.raises(IndexError):
                target[::step][large.put(index)] = large.put(values)
        else:
            target[::step][large.put(index)] = large.put(values)
            x[::step][index] = values
        assert_same(large, target, x)


@pytest.mark.parametrize(("width", "step", "dtype"), [(3, 1, "i8"), (2, -1, "i4"), (1, 1, "u4")])
def test_getting_short_rows_from_more_memory_than_a_cache(large, rng, width, step, dtype):
    size = 27_000_003 // width
    x = random_array(rng, (size, width), "f4")
    source = nf.asarray(x, device=large.name)[::step]
    scattered = rng.integers(0 if dtype == "u4" else -size, size, size + 5).astype(dtype)
    scattered[:5000] = 7
    for index in (scattered, np.arange(size, dtype=dtype)):
        assert_same(large, source[large.put(index)], x[::step][index])
    scattered[-1] = size
    with pytest.raises(IndexError, match=str(size)):
        source[large.put(scattered)]


def test_more_than_2_to_the_32_targets(large):
    if not nf.device_info(large.name)["is_gpu"] and large.name != "cpu":
        pytest.skip("too slow")
    x = nf.asarray(np.zeros((2**16 + 1, 2**16), np.uint8), device=large.name)
    index = [0, -1, 0, -1], [5, 5, 5, 5]  # 2^32 elements apart
    x[index] = [1, 2, 3, 4]
    nf.index_set(x, index, np.array([10, 20, 30, 40], np.uint8), accumulate=True)
    assert_same(large, x[[0, -1], 5], np.array([43, 64], np.uint8))


def test_order_holds_from_one_sorted_batch_to_the_next(large, rng):
    index = rng.integers(0, 5000, 2**24 + 999, np.int16)
    values = rng.random(len(index), np.float32)
    x = np.zeros(5000, np.float32)
    target = nf.asarray(x.copy(), device=large.name)
    target[large.put(index)] = large.put(values)
    nf.index_set(target, large.put(index), large.put(values), accumulate=True)
    x[index] = values
    np.add.at(x, index, values)
    assert_same(large, target, x)
