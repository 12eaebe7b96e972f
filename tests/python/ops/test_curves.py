import numpy as np
import pytest
from checks import assert_equal

import nearfield as nf


def decode_hilbert(code, axes, bits):
    """Skilling's way back, from a code to its cell, in Python's integers."""
    gray = code ^ code >> 1
    cell = [
        sum((gray >> axes * level + axes - 1 - axis & 1) << level for level in range(bits))
        for axis in range(axes)
    ]
    for level in range(1, bits):
        below = (1 << level) - 1
        for axis in reversed(range(axes)):
            swapped = below if cell[axis] >> level & 1 else (cell[0] ^ cell[axis]) & below
            if not cell[axis] >> level & 1:
                cell[axis] ^= swapped
            cell[0] ^= swapped
    return cell


def codes_of(device, cells, *arguments, **options):
    return device.get(nf.curve_codes(device.put(cells), *arguments, **options))


@pytest.mark.parametrize(("axes", "bits"), [(2, 1), (2, 5), (3, 1), (3, 4)])
def test_the_hilbert_curve_visits_each_cell_in_steps_of_one(any_device, axes, bits):
    cells = np.indices([2**bits] * axes).reshape(axes, -1).T
    codes = codes_of(any_device, cells, bits=bits)
    assert_equal(np.sort(codes), np.arange(len(cells)))
    assert (abs(np.diff(cells[codes.argsort()], axis=0)).sum(1) == 1).all()


@pytest.mark.parametrize(("axes", "bits"), [(2, 15), (2, 16), (2, 31), (3, 10), (3, 11), (3, 21)])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_codes_equal_their_definitions(any_device, rng, axes, bits, dtype):
    cells = rng.integers(0, 2**bits, (100, axes), dtype)
    hilbert, morton = (
        codes_of(any_device, cells, x, bits=bits).tolist() for x in ("hilbert", "morton")
    )
    assert [decode_hilbert(code, axes, bits) for code in hilbert] == cells.tolist()
    digits = [zip(*(f"{x:0{bits}b}" for x in cell), strict=True) for cell in cells]
    assert morton == [int("".join(map("".join, levels)), 2) for levels in digits]


@pytest.mark.parametrize("curve", ["hilbert", "morton"])
@pytest.mark.parametrize(("bits", "index_dtype"), [(3, "int32"), (9, "int32"), (16, "int64")])
def test_a_batch_and_its_order(any_device, rng, curve, bits, index_dtype):
    cells = rng.integers(-1, [6, 9, 9, 9], (3000, 4))
    cells[0, 1] = 2**40
    options = {"bits": bits, "batch_size": 5, "index_dtype": index_dtype}
    is_inside = ((cells >= 0) & (cells < [5, *[2**bits] * 3])).all(1)
    expected = np.where(
        is_inside, cells[:, 0] << 3 * bits | nf.curve_codes(cells[:, 1:], curve, bits=bits), -1
    )
    assert_equal(codes_of(any_device, cells, curve, **options), expected.astype(index_dtype))
    order = any_device.get(nf.curve_order(any_device.put(cells), curve, **options))
    assert_equal(order, np.uint64(expected).argsort(kind="stable").astype(index_dtype))


@pytest.mark.parametrize(
    ("cells", "options", "error", "message"),
    [
        (np.ones((2, 4), int), {}, ValueError, "coordinates must have 2 or 3 columns"),
        (np.ones((2, 3)), {}, TypeError, "coordinates must be int32 or int64"),
        (np.ones((2, 3), int), {"bits": 0}, ValueError, "bits must be at least 1"),
        (np.ones((2, 3), int), {"bits": 22}, ValueError, "bits must be at most 21"),
        (
            np.ones((2, 4), int),
            {"bits": 21, "batch_size": 2},
            ValueError,
            "bits must be at most 20",
        ),
        (np.ones((2, 3), int), {"index_dtype": "int32"}, ValueError, "bits must be at most 10"),
        (np.ones((2, 3), int), {"curve": "peano"}, ValueError, "curve must be"),
    ],
)
def test_the_error_names_the_argument(any_device, cells, options, error, message):
    with pytest.raises(error, match=f"^curve_codes: {message}"):
        codes_of(any_device, cells, **options)
