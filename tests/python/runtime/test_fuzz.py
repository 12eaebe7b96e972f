"""Damaged input gives a result or one of the stated errors. `-m slow` tries far more of it."""

import contextlib
import ctypes
import math

import numpy as np
import pytest
from test_dlpack import contents

import nearfield as nf

EDGES = [0, 1, 2, 3, -1, -2, 2**31 - 1, 2**31, 2**32, 2**61, 2**62, 2**63 - 1, -(2**63)]


@pytest.fixture(params=[300, pytest.param(10_000, marks=pytest.mark.slow)])
def rounds(request):
    return range(request.param)


def pick(rng, values):
    return values[rng.integers(len(values))]


def test_dlpack_headers(rng, rounds):
    """No element is read: nobody can tell whether a producer owns the memory that it describes."""
    accepted = 0
    for _ in rounds:
        capsule = np.ones((2, 3, 4), np.float32).__dlpack__(max_version=(1, 0))
        header = contents(capsule)
        shape, strides = [2, 3, 4], [12, 4, 1]
        for _ in range(rng.integers(3)):
            pick(rng, [shape, strides])[rng.integers(3)] = pick(rng, EDGES)
        arrays = [(ctypes.c_int64 * 3)(*values) for values in (shape, strides)]
        header.shape, header.strides = map(ctypes.addressof, arrays)
        name = pick(rng, ["minor", "flags", "device_id", "code", "bits", "lanes", "byte_offset"])
        setattr(header, name, pick(rng, [0, 1, 2, 4, 5, 6, 8, 16, 64, 128, 255]))
        header.ndim = pick(rng, [3, 3, 3, 2, 0, -1, 65])
        with contextlib.suppress(ValueError, TypeError):
            tensor = nf.from_dlpack(capsule)
            accepted += 1
            assert tensor.shape == tuple(shape[: tensor.ndim])
            assert 0 <= tensor.size == math.prod(tensor.shape) < 2**63
            steps = zip(tensor.shape, strides, strict=False)
            assert tensor.size == 0 or sum((n - 1) * abs(step) for n, step in steps) < 2**63
    assert accepted


def index_item(rng):
    def bound():
        return pick(rng, [None, None, *EDGES, 2**64, -(2**70)])

    return pick(
        rng,
        [
            lambda: pick(rng, [*EDGES, None, ..., True, False, 1.5, "0"]),
            lambda: int(rng.integers(-3, 3)),
            lambda: slice(bound(), bound(), bound()),
            lambda: slice(bound(), bound()),
            lambda: np.array([pick(rng, EDGES[:7]) for _ in range(rng.integers(3))], np.int64),
            lambda: rng.integers(-2, 2, rng.integers(3, size=rng.integers(3))),
            lambda: np.asarray(rng.random(rng.integers(2, 5, size=rng.integers(3))) < 0.5),
        ],
    )()


def test_index_expressions(rng, rounds):
    x = np.arange(24.0).reshape(2, 3, 4)
    for _ in rounds:
        index = tuple(index_item(rng) for _ in range(rng.integers(5)))
        try:
            expected = x[index]
        except (IndexError, ValueError, OverflowError):
            with pytest.raises((IndexError, ValueError, TypeError)):
                nf.index_get(x, index)
        else:
            np.testing.assert_array_equal(nf.index_get(x, index), expected, str(index), strict=True)


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(len(data) + 1) * rng.random())  # mostly in the header
        words = [b"", b"\n", b"\0", b"-", b'"', b" ", b",", b"9" * 12, b"\xff" * 4, rng.bytes(1)]
        word = pick(rng, words)
        data[at : at + pick(rng, [len(word), len(word), 0, 1, 9])] = word
    return data


@pytest.mark.parametrize("suffix", ["las", "laz", "ply", "pcd", "npy", "csv", "xyz", "pts"])
def test_files(rng, rounds, tmp_path, suffix):
    path = tmp_path / f"cloud.{suffix}"
    attributes = {"intensity": np.arange(9, dtype=np.uint16), "normal": rng.random((9, 3))}
    if suffix == "pts":
        del attributes["normal"]  # which the format has no columns for
    nf.io.write(path, rng.random((9, 3)).round(3), attributes)
    whole = path.read_bytes()
    for _ in rounds:
        path.write_bytes(damaged(rng, whole))
        try:
            cloud = nf.io.read(path)
        except ValueError as error:
            message = str(error)
        else:
            assert cloud.points.shape[1:] == (3,)
            assert all(len(values) == len(cloud.points) for values in cloud.attributes.values())
            continue
        assert message.startswith(f"{path}: ")
