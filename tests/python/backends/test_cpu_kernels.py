"""The paths that the tuned CPU kernels only take at some sizes, against the portable version."""

import numpy as np
import pytest
import reference
from checks import assert_close, conv_inputs, convolve, in_index_order, search
from conftest import Device
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf
from nearfield import _core

CPU = Device("cpu", "any")
KERNEL_SETS = _core.kernel_sets("cpu")


@pytest.fixture(params=KERNEL_SETS[:-1])
def run_all(request):
    """Calls a function with the portable kernels, then the tuned ones on 1 and on 16 threads."""

    def run(function):
        for kernels, threads in (("portable", 2), (request.param, 1), (request.param, 16)):
            _core.use_kernels("cpu", kernels)
            nf.set_num_threads(threads)
            yield function()

    before = nf.get_num_threads()
    yield run
    nf.set_num_threads(before)
    _core.use_kernels("cpu", KERNEL_SETS[0])


def compare_searches(run_all, points, queries=None, **options):
    expected, found, threaded = run_all(lambda: search(CPU, points, queries, **options))
    np.testing.assert_equal(threaded, found)
    if options.get("sort") is None:
        expected, found = in_index_order(expected), in_index_order(found)
    np.testing.assert_equal(found, expected)
    return found


def compare_convolutions(run_all, **arguments):
    expected, out, threaded = run_all(lambda: convolve(CPU, **arguments))
    np.testing.assert_array_equal(threaded, out)
    assert_close(out, expected, 1e-13 if out.dtype == np.float64 else 1e-5)


def picker(rng):
    return lambda *choices: choices[rng.integers(len(choices))]


def test_the_fastest_set_comes_first_and_the_baseline_is_always_there():
    assert ["avx512", "avx2", "baseline", "portable"][-len(KERNEL_SETS) :] == KERNEL_SETS
    assert "baseline" in KERNEL_SETS


@given(seed=st.integers(0, 2**32))
def test_any_search_on_clouds_that_need_an_index(run_all, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    dtype, dim, batch = pick(np.float32, np.float64), pick(1, 2, 3, 3), pick((), (), (2,))

    def cloud(size):
        points = rng.standard_normal((*batch, size, dim)).round(pick(1, 6))
        points[rng.random(points.shape) < 0.01] = pick(np.nan, np.inf)
        return points.astype(dtype)

    points, queries = cloud(pick(1023, 1500)), pick(None, cloud(900))
    rows = (points if queries is None else queries).shape[:-1]
    options = {
        "radius": pick(0.0, 0.1, 0.4, 0.3 * rng.random(rows)),
        "max_neighbors": pick(None, None, 1, 20, 70),
        "capacity": pick(None, None, 3000),
        "sort": pick(None, "index", "distance"),
        "metric": pick("l2", "l1", "linf"),
        "squared": pick(False, True),
        "return_distances": pick(False, True, True),
        "index_dtype": pick("int32", "int64"),
        "exclude_self": queries is None and pick(False, True),
        "exclude_coincident": pick(False, False, True),
    }
    if not batch and queries is None:
        options["point_splits"] = pick(None, [0, 5, 5, 990, len(points)])
    compare_searches(run_all, points, queries, **options)


@pytest.mark.parametrize("per_query", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"sort": "distance"}, {"max_neighbors": 100}, {"sort": "index", "max_neighbors": 900}],
    ids=str,
)
def test_rows_longer_than_a_block_of_candidates(run_all, rng, per_query, options):
    points = rng.random((9000, 3), np.float32).round(3)
    points[:2500] *= 0.02
    queries = np.concatenate([points[:12], points[-400:]])
    radius = np.full(len(queries), 0.05) if per_query else 0.05
    assert compare_searches(run_all, points, queries, radius=radius, **options).counts.max() > 2048


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sort", ["index", "distance"])
def test_sorted_rows_of_every_length(run_all, rng, dtype, sort):
    points = np.append(0, rng.permutation(np.arange(1, 300) // 2)).astype(dtype)[:, None]
    radii = np.arange(150, dtype=dtype)
    for part in (points, points[1:]):  # pairs of ties, and without one: even and odd lengths
        compare_searches(run_all, part, np.zeros((150, 1), dtype), radius=radii, sort=sort)


@given(seed=st.integers(0, 2**32))
def test_any_convolution_over_many_tiles(run_all, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    inputs = conv_inputs(
        rng,
        rng.choice([0, 1, 20, 256, 257, 600], 110, p=[0.1, 0.1, 0.65, 0.05, 0.05, 0.05]),
        num_points=pick(47, 48, 300),
        size=rng.integers(1, 5, 3),
        channels=(pick(2, 7, 16, 29, 45), pick(1, 2, 3, 4, 5, 9, 40)),
        dtype=pick(np.float32, np.float64),
    )
    inputs["indices"][rng.random(len(inputs["indices"])) < 0.05] = -1
    compare_convolutions(
        run_all,
        **inputs,
        interpolation=pick(*reference.INTERPOLATIONS),
        align_corners=pick(False, True),
        normalize=pick(False, True),
        window=pick(None, "poly6"),
    )


@pytest.mark.parametrize(
    ("size", "channels"),
    [
        ((1, 1, 2), (3, 1030)),  # more output channels than one pass takes
        ((6, 6, 6), (600, 50)),  # too large to pack at once
        ((16, 16, 16), (3, 9)),  # slices of one channel
        ((17, 16, 16), (3, 9)),  # too many cells for a tile
    ],
)
def test_large_filters(run_all, rng, size, channels):
    compare_convolutions(run_all, **conv_inputs(rng, [5, 0, 30], size=size, channels=channels))
