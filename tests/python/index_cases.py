"""Random arrays and index expressions, and a way to put them on a device with their strides."""

import numpy as np
from hypothesis import strategies as st

import nearfield as nf

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
NUMBERS = ["?", *INTEGERS, "f2", "f4", "f8", "c8", "c16"]
RECORDS = ["V3", "V12", "V100"]


def random_array(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "fc":
        parts = rng.standard_normal((2, *shape)) * 30
        return np.array(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0], dtype)
    return rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]


def place(device, array):
    """A copy of the array, or of the one that it is a view of, with the same strides."""
    if not isinstance(array, np.ndarray):
        return array
    if array.size == 0:
        return device.put(array.copy())
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    flipped = [array.strides[axis] < 0 for axis in order]
    if order == sorted(order) and array.flags.c_contiguous:
        return device.put(array.copy())
    # Spread out, since a transposed view cannot be made of an nf.Tensor on a GPU.
    if device.name != "cpu":
        order, flipped = range(array.ndim), [stride < 0 for stride in array.strides]
    packed = array.transpose(order)
    steps = tuple(slice(None, None, -2 if flip else 1) for flip in flipped)
    room = np.zeros([2 * n + 1 for n in packed.shape], array.dtype)
    window = tuple(slice(1, n + 1) for n in packed.shape)
    room[steps][window] = packed
    view = device.put(room)[steps][window]
    return view if device.name != "cpu" else view.transpose(np.argsort(order))


def place_index(device, index):
    return tuple(place(device, item) for item in index)


def assert_same(device, actual, expected):
    """Shape, dtype and every bit."""
    actual, expected = device.get(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError(f"equal values with other bits: {actual} and {expected}")


def with_layout(draw, array):
    """The same values, perhaps transposed or reversed in memory."""
    if array.ndim == 0 or draw(st.booleans()):
        return array
    order = draw(st.permutations(range(array.ndim)))
    flips = tuple(slice(None, None, draw(st.sampled_from([1, -1]))) for _ in order)
    return array.transpose(order)[flips].copy()[flips].transpose(np.argsort(order))


def broadcastable(draw, shape):
    kept = shape[draw(st.sampled_from([0, 0, *range(len(shape) + 1)])) :]
    return tuple(draw(st.sampled_from([n, n, n, 1])) for n in kept)


@st.composite
def arrays(draw, dtypes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    lengths = st.sampled_from([3, 4, 2, 5, 1, 8, 3, 4, 2, 9, 0])
    shape = [draw(lengths) for _ in range(draw(st.sampled_from([3, 2, 4, 1, 3, 2, 0])))]
    return with_layout(draw, random_array(rng, shape, draw(st.sampled_from(dtypes))))


def _mask(rng, shape, count):
    mask = np.zeros(int(np.prod(shape)), bool)
    mask[rng.permutation(mask.size)[:count]] = True
    return mask.reshape(shape)


def _entries(draw, rng, length, common):
    dtype = np.dtype(draw(st.sampled_from(["i8", *INTEGERS])))
    low = -length if dtype.kind == "i" else 0
    entries = rng.integers(low, max(length, 1), broadcastable(draw, common))
    return with_layout(draw, np.array(entries, dtype))


@st.composite
def indices(draw, shape):
    """Mostly valid expressions with every kind of item."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    common = tuple(draw(st.lists(st.sampled_from([2, 3, 9, 1, 2, 3, 17, 0]), max_size=3)))
    kinds = ["array", "slice", "mask", "array", "integer", "slice", "none", "ellipsis", "flag"]
    bounds = st.none() | st.integers(-10, 10)
    items, axis, has_ellipsis = [], 0, False
    while axis < len(shape) or not items:
        kind = draw(st.sampled_from(kinds if axis < len(shape) else kinds[-3:]))
        if kind == "array":
            items.append(_entries(draw, rng, shape[axis], common))
        elif kind == "slice":
            step = draw(st.sampled_from([None, 2, -1, -3]))
            items.append(slice(*draw(st.just((None, None)) | st.tuples(bounds, bounds)), step))
        elif kind == "integer":
            items.append(draw(st.integers(-shape[axis], max(shape[axis] - 1, 0))))
        elif kind == "mask":
            rank = draw(st.integers(1, len(shape) - axis))
            count = common[-1] if common else draw(st.integers(0, 20))
            items.append(with_layout(draw, _mask(rng, shape[axis : axis + rank], count)))
            axis += rank - 1
        elif kind == "ellipsis" and not has_ellipsis:
            has_ellipsis = True
            items.append(...)
            axis += draw(st.integers(0, len(shape) - axis))
        else:
            flags = [True, np.array(True), False]
            items.append(draw(st.sampled_from(flags)) if kind == "flag" else None)
        axis += kind in ("array", "slice", "integer", "mask")
        if len(items) > 7 or (not has_ellipsis and draw(st.integers(0, 5)) == 5):
            break
    return tuple(items)


def tensor_on(device, array):
    return nf.asarray(array.copy(), device=device.name)
