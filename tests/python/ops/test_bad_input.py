import numpy as np
import pytest
from checks import check_conv, check_search, conv_inputs, convolve, rows_of, search

import nearfield as nf

POINTS = np.arange(15, dtype=np.float32).reshape(5, 3)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            {"points": ones(5)},
            ValueError,
            r"points must have shape \(num_points, dim\), got \(5,\)",
        ),
        ({"points": ones(5, 0)}, ValueError, "points must have at least 1 coordinate"),
        ({"points": ones(5, 3, dtype=int)}, TypeError, "points must have a floating.* got int64"),
        ({"points": [[0.0, 0.0]]}, TypeError, "points must be an array with __dlpack__, got list"),
        ({"queries": ones(2, 2)}, ValueError, r"queries .*dim=3\) to match points, got \(2, 2\)"),
        ({"queries": ones(2, 3, dtype=float)}, TypeError, "queries must have dtype float32"),
        ({"points": ones(2, 5, 3), "queries": ones(3, 5, 3)}, ValueError, "queries .*batch=2"),
        ({"radius": -1}, ValueError, "radius must not be negative or NaN, got -1"),
        ({"radius": np.nan}, ValueError, "radius must not be negative or NaN, got nan"),
        ({"radius": np.float32([1, 1, -2, 1, 1])}, ValueError, "radius .* got -2 at position 2"),
        ({"radius": np.float64([1, 1, 1, 1, np.nan])}, ValueError, "radius .* nan at position 4"),
        ({"radius": ones(4)}, ValueError, r"radius must have shape \(num_points=5,\)"),
        ({"radius": "1"}, TypeError, "radius must be a number or an array, got str"),
        ({"max_neighbors": -1}, ValueError, "max_neighbors must be at least 0, got -1"),
        ({"max_neighbors": 2.5}, TypeError, "max_neighbors must be an integer, got float"),
        ({"capacity": -1}, ValueError, "capacity must be at least 0, got -1"),
        ({"capacity": 2**45}, MemoryError, "cannot allocate 281474976710656 bytes"),
        ({"capacity": 2**62}, MemoryError, "shape .* exceeds any memory"),
        ({"sort": True}, ValueError, "sort must be one of None, 'index', 'distance', got True"),
        (
            {"metric": "cosine"},
            ValueError,
            "metric must be one of 'l2', 'l1', 'linf', got 'cosine'",
        ),
        ({"index_dtype": np.int16}, ValueError, "index_dtype must be one of .* got 'int16'"),
        ({"queries": POINTS, "exclude_self": True}, ValueError, "exclude_self"),
        ({"point_splits": [1, 5]}, ValueError, "point_splits must rise from 0 to 5, got 1 at"),
        ({"point_splits": [0, 3, 2, 5]}, ValueError, "point_splits .* got 2 at position 2"),
        ({"point_splits": np.array([0, 9])}, ValueError, "point_splits .* got 9 at position 1"),
        ({"point_splits": [0, 4]}, ValueError, "point_splits .* got 4 at position 1"),
        ({"point_splits": [0]}, ValueError, "the length of point_splits must be at least 2"),
        ({"point_splits": [0, 5.0]}, TypeError, "each of point_splits must be an integer"),
        ({"point_splits": ones(2)}, TypeError, "point_splits must be int32 or int64"),
        ({"points": ones(1, 5, 3), "point_splits": [0, 5]}, ValueError, "point_splits needs"),
        ({"query_splits": [0, 5]}, ValueError, "query_splits needs queries"),
        ({"queries": POINTS, "point_splits": [0, 5]}, ValueError, "point_splits and query_splits"),
        (
            {"queries": POINTS, "point_splits": [0, 5], "query_splits": [0, 2, 5]},
            ValueError,
            "query_splits must have shape .* to match point_splits",
        ),
    ],
)
def test_radius_search_names_the_argument(device, change, error, message):
    with pytest.raises(error, match=f"^radius_search: {message}"):
        search(device, **{"points": POINTS, "radius": 6} | change)
    check_search(device, POINTS, radius=6)


def test_too_many_points_are_refused_before_any_work():
    points = np.broadcast_to(np.float32(0), (2**31, 3))
    with pytest.raises(ValueError, match=r"points must have at most \d+ rows"):
        nf.radius_search(points, radius=1)


def test_unchecked_radii_match_nothing(device):
    found = search(device, POINTS, radius=np.float32([1, -9, np.nan, 1, 1]), check=False)
    assert rows_of(found) == [[0], [], [], [3], [4]]


@pytest.mark.parametrize("radius", [100.0, ones(5) * 100])
@pytest.mark.parametrize("splits", [[-(2**62), 2**62], [0, 9, 2, 5], [3, 2**40, -7]])
def test_unchecked_splits_are_never_followed(device, radius, splits):
    found = search(device, POINTS, radius=radius, point_splits=splits, check=False)
    assert rows_of(found) == [[]] * 5


@pytest.mark.parametrize("per_query", [False, True])
@pytest.mark.parametrize("splits", [[0, 700], [0, 300, 700]])
def test_points_past_unchecked_splits_are_padding(device, rng, per_query, splits):
    points = rng.random((1000, 3), np.float32)
    options = {"point_splits": splits, "sort": "index", "exclude_self": True, "max_neighbors": 9}
    radius = np.full(1000, 0.2) if per_query else 0.2
    found = search(device, points, radius=radius, check=False, **options)
    assert (
        rows_of(found)
        == rows_of(check_search(device, points[:700], radius=0.2, **options)) + [[]] * 300
    )


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"features": ones(40)}, ValueError, "features must have shape"),
        ({"features": ones(40, 5, dtype=int)}, TypeError, "features must have a floating"),
        ({"filters": ones(4, 4, 5, 6)}, ValueError, r"filters must have shape \(size_z, size_y"),
        ({"filters": ones(2, 2, 2, 4, 6)}, ValueError, "filters .*in_channels=5.* match features"),
        ({"filters": ones(2, 0, 2, 5, 6)}, ValueError, "filters must have at least one cell"),
        ({"filters": ones(2, 2, 2, 5, 6, dtype=float)}, TypeError, "filters must have dtype"),
        ({"points": ones(39, 3)}, ValueError, r"points must have shape \(num_points=40, 3\)"),
        ({"out_points": ones(2, 2)}, ValueError, r"out_points must have shape \(num_outputs, 3\)"),
        ({"out_points": ones(2, 3, dtype=float)}, TypeError, "out_points must have dtype float32"),
        ({"out_points": ones(3, 3)}, ValueError, "neighbors must have 3 rows .* got 2"),
        ({"indices": np.array([0, 1, 40])}, IndexError, "neighbors .* below 40 .* up to 40"),
        ({"extent": 0}, ValueError, "extent must be positive and finite, got 0"),
        ({"extent": 1e-60}, ValueError, "extent must be positive and finite"),
        ({"extent": np.inf}, ValueError, "extent must be positive and finite"),
        ({"extent": np.float32([[1], [-3]])}, ValueError, "extent .* got -3 at position 1"),
        ({"extent": ones(2)}, ValueError, r"extent .* shape \(1 or 2, 1 or 3\), got \(2,\)"),
        ({"offset": (0, 0)}, ValueError, "offset must be three numbers"),
        ({"offset": (0, 0, np.nan)}, ValueError, "offset must be finite"),
        ({"offset": ones(3) * np.inf, "align_corners": False}, ValueError, "offset must be finite"),
        ({"offset": ones(2)}, ValueError, r"offset must have shape \(3,\)"),
        ({"inp_importance": ones(3)}, ValueError, "inp_importance must have shape"),
        ({"neighbors_importance": ones(40)}, ValueError, "neighbors_importance must have shape"),
        ({"coordinate_mapping": "cube"}, ValueError, "coordinate_mapping must be one of"),
        ({"interpolation": None}, ValueError, "interpolation must be one of"),
        ({"window": "gauss"}, ValueError, "window must be one of None, 'poly6', got 'gauss'"),
    ],
)
def test_continuous_conv_names_the_argument(device, rng, change, error, message):
    inputs = conv_inputs(rng, [1, 2])
    with pytest.raises(error, match=f"^continuous_conv: {message}"):
        convolve(device, **inputs | change)
    check_conv(device, **inputs)


def test_rows_with_an_unchecked_bad_extent_are_zero(device, rng):
    inputs = conv_inputs(rng, [5] * 4) | {"extent": np.float32([[2], [0], [-1], [np.nan]])}
    assert convolve(device, **inputs, check=False).any(axis=1).tolist() == [True] + [False] * 3


def test_indices_local_to_a_dense_batch_are_not_read_as_flat():
    found = nf.radius_search(ones(2, 5, 3), radius=1)
    flat = ones(10, 1), ones(1, 1, 1, 1, 1), ones(10, 3), ones(10, 3)
    with pytest.raises(ValueError, match="neighbors must index a dense batch of 1 cloud"):
        nf.continuous_conv(*flat, found, extent=2)
    with pytest.raises(TypeError, match=r"neighbors must be an nf\.Neighbors, got tuple"):
        nf.continuous_conv(*flat, (found.indices, found.splits), extent=2)


def test_mixed_devices(device):
    if device.name == "cpu":
        pytest.skip("needs a second device")
    with pytest.raises(ValueError, match=f"queries must be on device {device.name} .* got cpu"):
        nf.radius_search(device.put(POINTS), POINTS, radius=1)
    with pytest.raises(ValueError, match=f"queries must be on device cpu .* got {device.name}"):
        nf.radius_search(POINTS, device.put(POINTS), radius=1)


@pytest.mark.parametrize(
    ("name", "error"),
    [("gpu", ValueError), ("cuda:x", ValueError), ("cuda:", ValueError), ("cuda:99", RuntimeError)],
)
def test_a_missing_device_is_never_replaced_by_another(name, error):
    with pytest.raises(error, match=name):
        nf.asarray(POINTS, device=name)
