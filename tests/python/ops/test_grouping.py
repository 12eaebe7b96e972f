import numpy as np
import pytest
from checks import assert_equal
from clouds import picker, random_search
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf
from nearfield._ops import grouping


def gathered(features, indices, fill=0):
    if features.ndim == 3:
        return np.stack([gathered(*pair, fill) for pair in zip(features, indices, strict=True)])
    filler = np.full((1, *features.shape[1:]), fill, features.dtype)
    return np.concatenate([features, filler])[indices]


def random_grouping(rng, dtype):
    pick = picker(rng)
    size, channels = pick(0, 1, 30), pick(0, 1, 3, 32, 67)
    shape = pick((size,), (size, channels), (2, size, channels))
    picks = shape[:-2] + pick((0, 3), (5, 0), (40, 3), (4, 5, 6))
    indices = rng.integers(-1, size, picks).astype(pick(np.int32, np.int64))
    return (rng.random(shape) * 100).astype(dtype), indices


@given(
    seed=st.integers(0, 2**32), dtype=st.sampled_from(["f2", "f4", "f8", "i1", "i8", "c16", "?"])
)
def test_gather_equals_numpy(device, seed, dtype):
    features, indices = random_grouping(np.random.default_rng(seed), dtype)
    for fill in (0, 7):
        rows = nf.gather(device.put(features), device.put(indices), fill=fill)
        assert_equal(device.get(rows), gathered(features, indices, fill))


@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["f2", "f4", "f8"]))
def test_interpolate_equals_numpy_bit_for_bit(device, seed, dtype):
    rng = np.random.default_rng(seed)
    features, indices = random_grouping(rng, dtype)
    weights = np.where(indices < 0, np.nan, rng.random(indices.shape)).astype(dtype)
    out = device.get(nf.interpolate(*map(device.put, (features, indices, weights))))

    wide = np.promote_types(dtype, np.float32)
    rows, shares = gathered(features, indices).astype(wide), np.nan_to_num(weights).astype(wide)
    terms = rows * shares if features.ndim == 1 else np.moveaxis(rows * shares[..., None], -2, -1)
    total = sum(np.moveaxis(terms, -1, 0), np.zeros(terms.shape[:-1], wide))
    assert_equal(out, total.astype(dtype))


@given(seed=st.integers(0, 2**32))
@np.errstate(invalid="ignore")
def test_pair_vectors_of_both_searches(device, seed):
    points, queries, options = random_search(np.random.default_rng(seed), sizes=(0, 1, 17))
    arrays, options = (device.put(points), device.put(queries)), device.put_all(options)
    nearest = nf.knn(*arrays, k=4, **options)
    indices = device.get(nearest.indices)
    wide = np.promote_types(points.dtype, np.float32)
    centres = (points if queries is None else queries).astype(wide)[..., None, :]
    expected = np.where(indices[..., None] < 0, 0, gathered(points.astype(wide), indices) - centres)
    assert_equal(device.get(nf.pair_vectors(*arrays, nearest)), expected)

    used = expected[indices >= 0]
    options |= {"max_neighbors": 4, "sort": "distance", "capacity": len(used) + 2}
    found = nf.radius_search(*arrays, radius=np.inf, **options)
    assert_equal(device.get(nf.pair_vectors(*arrays, found)), np.pad(used, ((0, 2), (0, 0))))


def test_any_strides(device, rng):
    features, indices = rng.random((9, 8))[::-1, ::2], rng.integers(-1, 9, (6, 4)).T
    assert_equal(
        device.get(nf.gather(device.put(features), device.put(indices))),
        gathered(features, indices),
    )


def test_the_gradient_of_100000_uses_of_one_row_is_the_same_on_every_device(any_device, rng):
    def spread(device):
        tensors = [nf.asarray(x, device=device) for x in (values, indices, weights)]
        return grouping.spread(*tensors, [3, 4]).numpy()

    values, weights = (rng.standard_normal((100_000, n), np.float32) for n in (4, 1))
    indices, exact = np.ones((100_000, 1), np.int32), (np.float64(values) * weights).sum(0)
    np.testing.assert_allclose(spread("cpu")[1], exact, rtol=1e-5, atol=1e-3)
    for _ in range(20):
        assert_equal(spread(any_device.name), spread("cpu"))


def test_records():
    records = np.array([(1, 2.5), (3, 4.5)], [("label", "u1"), ("height", "f4")])
    assert nf.gather(records, np.array([1, -1])).tolist() == [(3, 4.5), (0, 0)]


@pytest.mark.parametrize("bad", [-2, 3, 2**40])
def test_unchecked_indices_count_as_padding(device, bad):
    features, indices = device.put(np.float32([1, 2, 3])), device.put(np.array([[2, bad]]))
    assert device.get(nf.gather(features, indices, fill=9, check=False)).tolist() == [[3, 9]]
    weights = device.put(np.ones((1, 2), np.float32))
    assert device.get(nf.interpolate(features, indices, weights, check=False)).tolist() == [3]


def filled(device, dtype, fill):
    """By both ops that take a fill."""
    values = device.put(np.ones(1, dtype))
    return [
        lambda: device.get(nf.gather(values, device.put(np.array([-1])), fill=fill)),
        lambda: device.get(nf.ragged_to_dense(values, [0, 0], 1, fill=fill)),
    ]


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *[("i4", fill) for fill in (-np.inf, np.nan, 1.5, 2**31, 1j)],
        *[("u1", -1), ("u1", 256), ("u8", -1), ("i8", 2**63), ("i8", 2.0**63), ("?", 0.5)],
        *[("f2", 1e5), ("f4", -1e39), ("f8", 1j), ("c8", 1e39j)],
    ],
)
def test_a_fill_that_the_dtype_cannot_hold_is_refused(any_device, dtype, fill):
    for call in filled(any_device, dtype, fill):
        with pytest.raises(ValueError, match=f"fill must be a value of {np.dtype(dtype)}, got"):
            call()


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *[("i4", -(2.0**31)), ("i8", 2**63 - 1), ("u8", 2**64 - 1), ("?", 1), ("u1", True)],
        *[("f2", -np.inf), ("f4", np.nan), ("f4", 0.1), ("c8", 1j)],
    ],
)
def test_a_fill_at_the_edge_of_the_dtype(any_device, dtype, fill):
    for call in filled(any_device, dtype, fill):
        assert_equal(call().ravel(), np.array([fill], dtype))
