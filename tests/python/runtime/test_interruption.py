"""Signal handlers run during a long call, and what they raise ends it."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest
from toolchain import run_python

import nearfield as nf


@contextmanager
def every_millisecond(handler):
    before = signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def convolve_forever(rng):
    rows, width = 40_000, 2000
    points, features = rng.random((rows, 3), np.float32), np.ones((rows, 512), np.float32)
    neighbors = nf.Neighbors(np.zeros(rows * width, np.int32), np.arange(rows + 1) * width)
    arguments = features, np.ones((8, 8, 8, 512, 64), np.float32), points, points, neighbors
    out_gradient = np.ones((rows, 64), np.float32)
    return lambda: nf.conv_gradients(
        nf.continuous_conv, out_gradient, *arguments, extent=4, wrt=["filters"], check=False
    )


def sample_forever(rng):
    """The thread that took the small cloud has only the other one to wait for."""
    points = rng.random((400_100, 24), np.float32)
    return lambda: nf.farthest_point_sample(points, [1, 400_000], point_splits=[0, 100, 400_100])


def knn_forever(rng):
    points = rng.random((1_000_000, 24), np.float32)
    return lambda: nf.knn(points, k=1, exclude_self=True)


def count_forever(rng):
    points = rng.random((2_000_000, 3), np.float32)
    return lambda: nf.radius_search(points, radius=0.9, capacity=1)


def one_query_forever(rng):
    points = rng.random((20_000, 3), np.float32)
    return lambda: nf.radius_search(points, points[:1], radius=60, box=[1, 1, 1], max_neighbors=4)


def one_row_forever(rng):
    points = rng.random((2000, 3), np.float32)
    return lambda: nf.knn(points, points[:1], k=20_000_000, box=[1, 1, 1])


@pytest.mark.parametrize(
    "make",
    [
        *(convolve_forever, sample_forever, knn_forever, count_forever),
        *(one_query_forever, one_row_forever),
    ],
)
def test_ctrl_c_ends_a_call_that_would_take_minutes(make, rng):
    call, signals = make(rng), iter(range(12))

    def handler():
        # Few can arrive before the call has reached the library, and none after it has failed.
        if next(signals, None) == 11:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), every_millisecond(handler):
        call()
    assert nf.knn(np.float32([[0], [3], [1]]), k=2).indices.tolist() == [[0, 2], [1, 2], [2, 0]]


def test_a_handler_that_returns_changes_nothing_and_may_call_an_op(rng):
    points, seen = rng.random((20_000, 16), np.float32), []
    expected = nf.knn(points, k=4).indices
    with every_millisecond(lambda: seen.append(nf.nonzero(np.arange(3)).tolist())):
        found = nf.knn(points, k=4).indices
    np.testing.assert_array_equal(found, expected)
    assert seen
    assert all(result == [[1, 2]] for result in seen)


def test_ctrl_c_ends_the_wait_for_a_device(any_device):
    """In a process of its own, which takes the running kernel with it.

    The pairs are few for a whole device, but one warp has to count them all.
    """
    script = """
        import os, signal, sys, numpy as np, nearfield as nf
        points = nf.asarray(np.random.default_rng(0).random((20_000, 3), "f4"), sys.argv[1])
        query, box = points[:1], [1, 1, 1]
        for radius in (0.1, 2):
            nf.radius_search(points, query, radius=radius, box=box, max_neighbors=4)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            nf.radius_search(points, query, radius=30, box=box, max_neighbors=4)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            os._exit(0)
    """
    assert run_python(script, any_device.name) == "interrupted\n"
