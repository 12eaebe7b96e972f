from itertools import pairwise

import numpy as np
import pytest
import torch
from checks import assert_equal
from clouds import picker
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf


def random_rows(rng, dtype):
    """Small whole numbers, whose sums are exact. Some values may follow the last row."""
    pick = picker(rng)
    splits = np.cumsum([0, *rng.choice([0, 1, 7, 256, 900], pick(0, 1, 6))])
    values = rng.integers(-3, 4, (splits[-1] + pick(0, 5), *pick((), (0,), (3,), (2, 2))))
    return values.astype(dtype), splits.astype(pick(np.int32, np.int64))


@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["f2", "f4", "f8", "i4", "i8"]))
def test_sums_equal_numpy(any_device, seed, dtype):
    values, splits = random_rows(np.random.default_rng(seed), dtype)
    expected = np.zeros((len(splits) - 1, *values.shape[1:]), dtype)
    for row, (begin, end) in enumerate(pairwise(splits)):
        expected[row] = values[begin:end].sum(0)
    assert_equal(any_device.get(nf.ragged_sum(*map(any_device.put, (values, splits)))), expected)


def test_sums_have_the_same_bits_on_every_device(any_device, rng):
    values, splits = rng.standard_normal((5000, 3), np.float32), [0, 3, 700, 5000]
    sums = any_device.get(nf.ragged_sum(any_device.put(values), splits))
    assert_equal(sums, nf.ragged_sum(values, splits))
    np.testing.assert_allclose(sums, np.add.reduceat(values.astype(float), splits[:-1]), atol=1e-4)


@given(
    seed=st.integers(0, 2**32),
    dtype=st.sampled_from(["f2", "f8", "i1", "c8"]),
    width=st.sampled_from([0, 1, 8]),
)
def test_padding_equals_numpy(any_device, seed, dtype, width):
    values, splits = random_rows(np.random.default_rng(seed), dtype)
    expected = np.full((len(splits) - 1, width, *values.shape[1:]), 9, dtype)
    for row, (begin, end) in enumerate(pairwise(splits)):
        expected[row, : end - begin] = values[begin:end][:width]
    dense = nf.ragged_to_dense(*map(any_device.put, (values, splits)), width, fill=9)
    assert_equal(any_device.get(dense), expected)


def test_unchecked_splits_are_clamped(any_device):
    values, splits = any_device.put(np.ones(600)), [-5, 2, 10**12, 1]
    assert any_device.get(nf.ragged_sum(values, splits, check=False)).tolist() == [2, 598, 0]
    dense = any_device.get(nf.ragged_to_dense(values, splits, 3, check=False))
    assert dense.sum(1).tolist() == [2, 3, 0]


@pytest.mark.parametrize("op", [nf.ragged_sum, lambda *rows: nf.ragged_to_dense(*rows, 2, fill=3)])
def test_gradients(torch_device, rng, op):
    values = torch.tensor(rng.random((7, 2, 2)), device=torch_device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: op(x, [0, 0, 3, 4, 6]), [values])
    assert torch.autograd.gradgradcheck(lambda x: op(x, [0, 0, 3, 4, 6]), [values], fast_mode=True)
    (gradient,) = torch.autograd.grad(op(values, [0]).sum(), values)
    assert not gradient.any()


@pytest.mark.parametrize(
    ("op", "arguments", "error", "message"),
    [
        ("ragged_sum", (np.ones(3), [0, 4]), ValueError, "splits .* got 4"),
        ("ragged_sum", (np.ones(3), [0, 2, 1]), ValueError, "splits .* got 1"),
        ("ragged_sum", (np.ones(3), []), ValueError, "the length of splits must be at least 1"),
        ("ragged_sum", (np.ones(()), [0]), ValueError, "values must have shape"),
        ("ragged_sum", (np.ones(3, "u1"), [0]), TypeError, "values must be floating-point"),
        ("ragged_to_dense", (np.ones(3), [0, 3], -1), ValueError, "width must be at least 0"),
        ("ragged_to_dense", (np.ones(3), [1, 3], 1), ValueError, "splits .* got 1"),
    ],
)
def test_the_error_names_the_argument(any_device, op, arguments, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        getattr(nf, op)(*map(any_device.put, arguments))
