import numpy as np
import pytest
from checks import check_knn

import nearfield as nf

POINTS = np.arange(15, dtype=np.float32).reshape(5, 3)
ROWS = np.zeros((2, 3), np.int64)
GOOD = {
    "knn": {"points": POINTS, "k": 2},
    "radius_search": {"points": POINTS, "radius": 1},
    "ball_query": {"points": POINTS, "centers": POINTS, "radius": 1, "nsample": 2},
    "farthest_point_sample": {"points": POINTS, "m": 2},
    "SpatialIndex": {"points": POINTS},
    "gather": {"features": POINTS, "indices": ROWS},
    "interpolate": {"features": POINTS, "indices": ROWS, "weights": POINTS[:2]},
}
FLAT = np.float32([[1, 0, 0], [0, 1, 0], [1, 1, 0]])


@pytest.mark.parametrize(
    ("op", "change", "error", "message"),
    [
        ("knn", {"k": 0}, ValueError, "k must be at least 1, got 0"),
        ("knn", {"k": 1.5}, TypeError, "k must be an integer"),
        ("knn", {"k": 2**62}, MemoryError, "shape .* exceeds any memory"),
        ("knn", {"max_radius": -1}, ValueError, "max_radius must not be negative"),
        ("knn", {"max_radius": np.full(5, np.nan)}, ValueError, "max_radius .* nan at position 0"),
        ("knn", {"queries": POINTS, "exclude_self": True}, ValueError, "exclude_self"),
        ("knn", {"point_splits": [0, 3, 2, 5]}, ValueError, "point_splits .* got 2 at position 2"),
        ("knn", {"box": FLAT}, ValueError, "box must be finite and not singular"),
        ("knn", {"box": [1, 1]}, ValueError, r"box must have shape \(dim=3,\)"),
        ("knn", {"box": "big"}, TypeError, "box must be"),
        ("knn", {"box": [1, 1, 1], "periodic": [True] * 2}, ValueError, "periodic must be one"),
        ("knn", {"periodic": [True, True, False]}, ValueError, "periodic axes need a box"),
        ("radius_search", {"periodic": [True] * 3}, ValueError, "periodic axes need a box"),
        ("knn", {"box": [1e-7, 1, 1]}, ValueError, "points must lie within"),
        ("radius_search", {"box": [1, 0, 1]}, ValueError, "box must be finite and not singular"),
        ("radius_search", {"box": [1, np.nan, 1]}, ValueError, "box must be finite"),
        ("radius_search", {"box": np.ones((2, 3, 3))}, ValueError, "box must have shape"),
        ("radius_search", {"box": [1, 1, 1], "radius": np.inf}, ValueError, "box must fit at most"),
        ("radius_search", {"half": True, "queries": POINTS}, ValueError, "half needs"),
        ("ball_query", {"nsample": 0}, ValueError, "nsample must be at least 1, got 0"),
        ("ball_query", {"radius": -1}, ValueError, "radius must not be negative"),
        ("ball_query", {"pad": 0}, ValueError, "pad must be 'first' or -1, got 0"),
        ("ball_query", {"centers": POINTS[:, :2]}, ValueError, "centers must have shape"),
        ("farthest_point_sample", {"m": 6}, ValueError, "m must not exceed the 5 points, got 6"),
        ("farthest_point_sample", {"m": -1}, ValueError, "m must be at least 0, got -1"),
        ("farthest_point_sample", {"m": 0.5}, TypeError, "m must be an integer"),
        ("farthest_point_sample", {"m": [1, 1]}, ValueError, "m must be one number or one for"),
        ("farthest_point_sample", {"start": 5}, ValueError, "start must name one of the 5 points"),
        ("farthest_point_sample", {"start": -1}, ValueError, "start must be at least 0"),
        (
            "farthest_point_sample",
            {"point_splits": [0, 4, 5]},
            ValueError,
            "m .* of cloud 1, got 2",
        ),
        ("farthest_point_sample", {"point_splits": [0, 9]}, ValueError, "point_splits .* got 9"),
        ("SpatialIndex", {"point_splits": [0, 9]}, ValueError, "point_splits .* got 9"),
        ("SpatialIndex", {"points": POINTS[0]}, ValueError, "points must have shape"),
        ("gather", {"indices": ROWS + 5}, IndexError, "indices .* got 5 at position"),
        ("gather", {"indices": ROWS - 2}, IndexError, "indices .* got -2 at position"),
        ("gather", {"indices": POINTS}, TypeError, "indices must be int32 or int64"),
        ("gather", {"features": POINTS[None]}, ValueError, r"indices must have shape \(batch=1"),
        ("gather", {"fill": "0"}, TypeError, "fill must be a number"),
        ("interpolate", {"indices": ROWS + 5}, IndexError, "indices .* got 5 at position"),
        ("interpolate", {"weights": POINTS}, ValueError, r"weights must have shape \(2, 3\)"),
        ("interpolate", {"features": ROWS}, TypeError, "features must have a floating"),
    ],
)
def test_the_error_names_the_argument(device, op, change, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        getattr(nf, op)(**device.put_all(GOOD[op] | change))
    check_knn(device, POINTS, k=2)


def test_shifts_are_never_ignored(device):
    points, filters = device.put(POINTS), device.put(np.ones((1, 1, 1, 3, 1), np.float32))
    found = nf.knn(points, k=2, box=[9, 9, 9])
    with pytest.raises(ValueError, match=r"^pair_vectors: box must"):
        nf.pair_vectors(points, None, found)
    with pytest.raises(ValueError, match=r"^continuous_conv: neighbors must .* without a box"):
        nf.continuous_conv(points, filters, points, points, found, extent=1)


def test_a_list_of_other_points_is_refused(device):
    points, fewer = device.put(POINTS), device.put(POINTS[:3])
    with pytest.raises((IndexError, ValueError), match=r"^pair_vectors: neighbors"):
        nf.pair_vectors(fewer, points, nf.knn(points, k=2))


@pytest.mark.parametrize("splits", [[-(2**62), 2**62], [0, 9, 2, 5], [3, 2**40, -7]])
def test_unchecked_splits_are_never_followed(device, splits):
    points, options = device.put(POINTS), {"point_splits": splits, "check": False}
    for indices in (
        nf.knn(points, k=2, **options).indices,
        nf.knn(points, k=2, box=[9, 9, 9], **options).indices,
        nf.ball_query(points, radius=99, nsample=2, **options),
        nf.farthest_point_sample(points, 2, **options),
    ):
        assert (device.get(indices) == -1).all()


def test_an_unchecked_singular_box_matches_nothing(device):
    found = nf.radius_search(device.put(POINTS), radius=9, box=FLAT, check=False)
    assert device.get(found.counts).tolist() == [0] * 5


@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1e20), (np.float64, 1e160)])
@pytest.mark.parametrize("per_query", [False, True])
@pytest.mark.parametrize(
    "count",
    [
        lambda x, r: nf.radius_search(x, radius=r).counts,
        lambda x, r: nf.SpatialIndex(x).radius_search(x, radius=r, strict=True).counts,
        lambda x, r: nf.ball_query(x, radius=r, nsample=3, return_counts=True)[1],
    ],
)
def test_a_radius_whose_square_overflows(any_device, dtype, unit, per_query, count):
    points = np.array([[0], [1], [10]], dtype)
    radius = any_device.put(np.full(3, 3 * unit, dtype)) if per_query else 3 * unit
    assert any_device.get(count(any_device.put(points), radius)).tolist() == [3, 3, 3]
    far = any_device.put(points * dtype(unit))
    with pytest.raises(ValueError, match=f"since radius overflows {points.dtype}, must be below"):
        count(far, radius)
    with pytest.raises(ValueError, match="since max_radius overflows"):
        nf.knn(far, k=3, max_radius=radius)
    assert any_device.get(nf.radius_search(far, radius=np.inf).counts).tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3_000_000, 3), {"radius": np.inf}),
        ((3_000_000, 3), {"radius": 0.4, "half": True}),
        ((3_000_000, 3), {"radius": 2, "max_neighbors": 1_000_000}),
        ((3_000_000, 2), {"radius": 2, "point_splits": [0, 5, 2_000_000, 3_000_000]}),
        ((2, 1_500_000, 5), {"radius": 1}),
        ((10_000, 3), {"radius": 30, "box": [1, 1, 1]}),
    ],
)
def test_a_result_far_beyond_memory_is_refused_before_it_is_counted(device, rng, shape, options):
    with pytest.raises(MemoryError, match=r"^radius_search: the result has at least .* pairs"):
        nf.radius_search(device.put(rng.random(shape, np.float32)), **options)


def test_one_long_row_among_short_ones_is_not_refused(device, rng):
    points, radii = rng.random((100_000, 3), np.float32), np.zeros(100_000, np.float32)
    radii[::5000] = np.inf
    found = nf.radius_search(device.put(points), radius=device.put(radii))
    assert found.indices.shape == (20 * 100_000 + 99_980,)
