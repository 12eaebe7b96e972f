import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from index_cases import (
    NUMBERS,
    RECORDS,
    arrays,
    assert_same,
    broadcastable,
    indices,
    place,
    place_index,
    random_array,
    tensor_on,
    with_layout,
)

import nearfield as nf

pytestmark = pytest.mark.filterwarnings(
    "ignore::numpy.exceptions.ComplexWarning",
    "ignore:overflow encountered",
    "error:Out of bound index found",  # which NumPy before 2.3 lets pass if the result is empty
)


def numpy_get(x, index):
    """None if NumPy refuses the index."""
    try:
        return np.asarray(x[index], x.dtype)
    except (IndexError, DeprecationWarning):
        return None


@settings(max_examples=200)
@given(x=arrays(NUMBERS + RECORDS), data=st.data())
def test_get_follows_numpy(device, x, data):
    index = data.draw(indices(x.shape))
    expected = numpy_get(x, index)
    if expected is None:
        with pytest.raises(IndexError):
            nf.index_get(place(device, x), place_index(device, index))
        return
    assert_same(device, nf.index_get(place(device, x), place_index(device, index)), expected)
    assert_same(device, tensor_on(device, x)[index], expected)


@settings(max_examples=200)
@given(x=arrays(NUMBERS + RECORDS), accumulate=st.booleans(), data=st.data())
def test_set_follows_numpy(device, x, accumulate, data):
    index = data.draw(indices(x.shape))
    picked = numpy_get(np.arange(x.size).reshape(x.shape), index)
    target = place(device, x)
    accumulate &= x.dtype.kind != "V"
    if picked is None:
        with pytest.raises(IndexError):
            nf.index_set(target, place_index(device, index), np.ones((), x.dtype), accumulate)
        assert_same(device, target, x)
        return
    values = random_array(np.random.default_rng(1), broadcastable(data.draw, picked.shape), x.dtype)
    values = with_layout(data.draw, values)
    nf.index_set(target, place_index(device, index), place(device, values), accumulate)

    # Flat, since NumPy's own order among repeats follows the strides of the index.
    expected = x.flatten()
    spread = np.broadcast_to(values, picked.shape).flatten()
    (np.add.at if accumulate else np.put)(expected, picked.flatten(), spread)
    assert_same(device, target, expected.reshape(x.shape))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_values_of_another_dtype(device, rng, dtype):
    index = rng.integers(0, 40, 120)
    for other in NUMBERS:
        x, values = random_array(rng, (40,), dtype), random_array(rng, (120,), other)
        if x.dtype.kind in "iu" and values.dtype.kind in "fc":  # C leaves overflow open
            x, values = x % 8, np.abs(values.real).astype(other) / 16
        elif x.dtype.kind in "iu" and np.result_type(x, values).kind == "f":
            x, values = x % 8, values % 8
        elif x.dtype == np.float16 and values.dtype.kind in "iu":  # inf - inf has two spellings
            values = values % 100
        target = place(device, x)
        nf.index_set(target, device.put(index), device.put(values), accumulate=True)
        np.add.at(x, index, values)
        assert_same(device, target, x)
        nf.index_set(target, device.put(index), device.put(values))
        x[index] = values
        assert_same(device, target, x)


def test_casts_round_once(device):
    values = np.array(
        [1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40, 65519.9999999, 2**-25 + 2**-70]
    )
    target = tensor_on(device, np.zeros(4, np.float16))
    target[:] = device.put(values)
    assert_same(device, target, values.astype(np.float16))


TIPPING = 2**-24 + 2**-50  # Only at its full width does it change a float32 1.


@pytest.mark.parametrize(
    ("dtype", "value", "terms"),
    [
        ("f4", 1.5, "f4"),
        ("f4", 3, "f4"),
        ("f4", TIPPING, "f4"),
        ("c8", TIPPING, "c8"),
        ("f2", 2**-11 + 2**-30, "f2"),
        ("f4", np.float64(TIPPING), "f8"),
        ("f4", [TIPPING] * 3, "f8"),
        ("i4", -0.5, "f8"),
        ("u1", 100, "u1"),
        ("u8", 2**62 + 1, "u8"),
    ],
)
def test_a_python_number_accumulates_in_the_dtype_of_the_array(device, dtype, value, terms):
    """Before 2.6 NumPy took it at full width, so the reference gets an array."""
    x = np.ones(2, dtype)
    target = place(device, x)
    nf.index_set(target, [1, 1, 1], value, accumulate=True)
    np.add.at(x, [1, 1, 1], np.full(3, value, terms))
    assert_same(device, target, x)


def test_a_python_integer_that_the_array_cannot_hold_is_not_accumulated():
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        nf.index_set(np.ones(2, np.uint8), [1], 300, accumulate=True)


@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [
        (70_001, 1, "u1"),
        (70_001, 3, "f4"),
        (9_001, 5, "f2"),
        (3_001, 67, "f4"),
        (3_001, 64, "f4"),
        (3_001, 3, "f8"),
        (3_001, 2, "V3"),
        (5, 40_003, "f4"),
    ],
)
@pytest.mark.parametrize("repeats", [False, True])
def test_many_rows(device, rng, rows, width, dtype, repeats):
    x = random_array(rng, (2, rows, width), dtype)
    picks = rng.integers(-rows, rows, rows) if repeats else rng.permutation(rows)[1:]
    grouped = np.array([[1], [0]]), np.stack([picks, picks[::-1]]).astype(np.int32)
    for index in [(1, picks), (slice(None), picks), grouped, (rng.random((2, rows)) < 0.5,)]:
        target, there = place(device, x), place_index(device, index)
        assert_same(device, nf.index_get(target, there), x[index])
        values = random_array(rng, x[index].shape, dtype)
        nf.index_set(target, there, device.put(values))
        x[index] = values
        assert_same(device, target, x)
        if x.dtype.kind != "V":
            nf.index_set(target, there, device.put(values), accumulate=True)
            np.add.at(x, index, values)
            assert_same(device, target, x)


def test_sixteen_index_arrays(device, rng):
    x = random_array(rng, (2,) * 16, "f4")
    index = np.ix_(*(rng.integers(-2, 2, 2) for _ in range(16)))
    target = place(device, x)
    assert_same(device, nf.index_get(target, place_index(device, index)), x[index])
    nf.index_set(target, place_index(device, index), device.put(-x))
    x[index] = -x
    assert_same(device, target, x)


def test_the_last_write_wins(device):
    a = tensor_on(device, np.zeros(3))
    a[[2, 0, 2]] = [5, 6, 7]
    assert_same(device, a, [6.0, 0.0, 7.0])
    a[device.put(np.ones(1_000_000, np.int8))] = device.put(np.arange(1e6))
    assert_same(device, a, [6.0, 999_999.0, 7.0])


def test_an_integer_apart_from_an_array_moves_its_axes_first(device):
    assert tensor_on(device, np.zeros((3, 4, 6)))[1, :, [0, 5]].shape == (2, 4)


def test_overlap_acts_as_a_copy(device, rng):
    a = tensor_on(device, np.arange(4))
    a[[1, 2, 3]] = a[:3]
    assert_same(device, a, [0, 0, 1, 2])

    x = rng.permutation(50_000)
    a = tensor_on(device, x)
    a[a] = a[::-1]
    x[x.copy()] = x[::-1].copy()
    a[1:] = a[:-1]
    x[1:] = x[:-1].copy()
    nf.index_set(a, a, a, accumulate=True)
    np.add.at(x, x.copy(), x.copy())
    assert_same(device, a, x)


def test_brackets_give_views_where_numpy_does(device):
    x = np.arange(12).reshape(3, 4)
    a = tensor_on(device, x)
    view, element, rows, whole = a[1:, ::-2], a[1, 1], a[[1]], nf.index_get(a, ...)
    view[...] = -1
    assert_same(device, a, [[0, 1, 2, 3], [4, -1, 6, -1], [8, -1, 10, -1]])
    assert_same(device, rows, x[[1]])
    assert_same(device, whole, x)
    assert int(element) == 5
    assert [row.shape for row in a] == [(4,)] * 3
    assert_same(device, a[0, -(10**30) : 10**30 : 10**30], [0])


def test_unchecked_entries_are_skipped(device):
    a = tensor_on(device, np.arange(1.0, 5.0))
    index = device.put(np.array([3, 4, -5, 0, 2**62, -(2**63), 3] * 3))
    assert_same(device, nf.index_get(a, index, check=False), [4.0, 0, 0, 1, 0, 0, 4] * 3)
    nf.index_set(a, index, np.arange(21.0), check=False)
    nf.index_set(a, index, 1, accumulate=True, check=False)
    assert_same(device, a, [20.0, 2, 3, 26])


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (np.array([0, 3, 4]), IndexError, "index 3 is out of bounds for axis 0 with size 3"),
        ((0, np.array([1] * 5000 + [-5])), IndexError, "index -5 is out of bounds for axis 1"),
        ((np.array([200], np.uint8), slice(0)), IndexError, "index 200 is out of bounds"),
        (10**30, IndexError, "is out of bounds for axis 0"),
        (np.ones(4, bool), IndexError, "match x along axis 0 with size 3, got size 4"),
        (np.array([0.0]), IndexError, "integer or boolean type, got float64"),
        (1.0, IndexError, "got float of float64"),
        ("x", IndexError, "got str"),
        (([0, 1], [0, 1, 2]), IndexError, r"broadcast together, got shapes \(2,\) and \(3,\)"),
        ((0, 0, 0), IndexError, "x has 2 dimensions, but 3 were indexed"),
        ((..., ...), IndexError, "only one ellipsis"),
        ((None,) * 15, IndexError, "at most 16 dimensions, got 17"),
        (slice(0, 1, 0), ValueError, "step cannot be zero"),
    ],
)
def test_a_bad_index_changes_nothing(device, index, error, message):
    x = np.arange(12.0).reshape(3, 4)
    a = tensor_on(device, x)
    index = place_index(device, index if isinstance(index, tuple) else (index,))
    with pytest.raises(error, match=message):
        nf.index_get(a, index)
    for accumulate in (False, True):
        with pytest.raises(error, match=message):
            nf.index_set(a, index, -1, accumulate)
    assert_same(device, a[[0, 1, 2]], x)


def test_one_bad_entry_among_many_changes_nothing(device, rng):
    x, index = random_array(rng, (50_000, 3), "f4"), rng.permutation(50_000)
    index[-1] = 50_000
    a = tensor_on(device, x)
    with pytest.raises(IndexError, match="index_set: index 50000 is out of bounds"):
        a[device.put(index)] = device.put(-x)
    assert_same(device, a, x)


def test_bad_values(device):
    a = tensor_on(device, np.zeros((3, 4), np.uint8))
    with pytest.raises(ValueError, match=r"indexed shape \(2, 4\), got \(3,\)"):
        a[[0, 1]] = [1, 2, 3]
    with pytest.raises(OverflowError):
        a[0] = 300
    with pytest.raises(TypeError, match="values must have dtype uint8 to match x, got void8"):
        a[0] = np.zeros(4, "V1")
    records = tensor_on(device, np.zeros(2, "V3"))
    with pytest.raises(TypeError, match="accumulate needs numbers in x, got void24"):
        nf.index_set(records, 0, records[1], accumulate=True)
    a[0] = np.ones((1, 1, 4))
    assert device.get(a).sum() == 4


def test_targets_that_cannot_be_written():
    frozen = np.broadcast_to(np.zeros(3), (3,))
    for target in (frozen, nf.asarray(frozen), nf.asarray(frozen)[1:]):
        with pytest.raises(ValueError, match="index_set: x must be writable, got a read-only"):
            nf.index_set(target, [0], 1)
    windows = np.lib.stride_tricks.sliding_window_view(np.zeros(4), 2, writeable=True)
    with pytest.raises(ValueError, match="x must not have elements that share memory"):
        nf.index_set(windows, [0], 1)


@pytest.mark.parametrize("fields", [None, "position", "id", "name", "time", ["label", "id"]])
def test_numpy_records_and_their_fields(fields):
    dtype = [
        ("label", "u1"),
        ("position", "f4", 3),
        ("id", ">i4"),
        ("name", "U2"),
        ("time", "m8[s]"),
    ]
    ours = np.array([(n, [n, -n, 0.5], 7 * n, f"p{n}", n) for n in range(5)], dtype)
    theirs = ours.copy()
    a, b = (ours, theirs) if fields is None else (ours[fields], theirs[fields])
    picked = nf.index_get(a, [4, 0])
    np.testing.assert_array_equal(picked, b[[4, 0]], strict=True)
    nf.index_set(a, [1, 2], picked)
    b[[1, 2]] = b[[4, 0]]
    np.testing.assert_array_equal(ours, theirs)


def test_a_view_of_some_fields_leaves_the_others():
    cloud = np.array([(1, 2, 3), (4, 5, 6)], "f4,f4,f4")
    nf.index_set(cloud[["f0", "f2"]], [0], (8, 9))
    assert cloud.tolist() == [(8, 2, 9), (4, 5, 6)]


def test_objects_are_refused():
    with pytest.raises(TypeError, match="index_get: x cannot be shared"):
        nf.index_get(np.array([None, 1]), [0])


def test_a_copy_is_changed_if_not_in_place(device):
    x = device.put(np.arange(6.0, dtype=np.float32).reshape(2, 3).T)
    changed = nf.index_set(x, ([0, 0, 2], 1), 10, accumulate=True, inplace=False)
    assert device.get(changed).tolist() == [[0, 23], [1, 4], [2, 15]]
    assert device.get(x).tolist() == [[0, 3], [1, 4], [2, 5]]
