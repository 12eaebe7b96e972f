from functools import cache

import features_reference
import numpy as np
import pytest
import torch
from checks import assert_equal
from numpy.testing import assert_allclose

import nearfield as nf
from nearfield._ops.features import FEATURES

UTM = np.array([512_700.0, 5_403_500.0, 300.0])
SIZES = [{"k": 12}, {"radius": 0.3}, {"k": 20, "radius": 0.2}]
TOLERANCE = {np.float32: 1e-5, np.float64: 1e-12}


def features(device, points, queries=None, **options):
    options = device.put_all({"features": FEATURES} | options)
    found = nf.geometric_features(device.put(points), device.put(queries), **options)
    return {name: device.get(values) for name, values in found.items()}


def assert_same_shapes(found, expected, dtype):
    """Roots magnify the rounding of a small eigenvalue, and a small gap that of its vector."""
    tolerance = TOLERANCE[dtype]
    assert_equal(found["neighbors"], expected["neighbors"])
    assert_allclose(found["reach"], expected["reach"], rtol=tolerance)
    values = expected["eigenvalues"]
    scale = values[:, :1]
    assert_allclose(found["eigenvalues"] / scale, values / scale, atol=tolerance, rtol=0)

    normal = found["normal"][:, :, None].astype(np.float64)
    residual = (expected["covariance"] @ normal - values[:, 2, None, None] * normal)[..., 0] / scale
    assert_allclose(residual, 0 * expected["normal"], atol=tolerance)
    assert_allclose(np.linalg.norm(normal, axis=1), scale / scale, atol=tolerance)
    assert not (normal[:, 2] < 0).any()

    gaps = -np.diff(values / scale, append=0).max(axis=1)
    clear = ~(gaps < 0.03)  # Rows of NaN too.
    for name in FEATURES[: FEATURES.index("normal")]:
        assert found[name].dtype == dtype
        assert_equal(np.isnan(found[name]), np.isnan(expected[name]))
        assert_allclose(
            found[name][clear], expected[name][clear], 3 * tolerance, 3 * tolerance, err_msg=name
        )


def check_features(device, points, queries=None, **options):
    found = features(device, points, queries, **options)
    expected = features_reference.geometric_features(points, queries, **options)
    assert_same_shapes(found, expected, points.dtype.type)
    return found


@cache
def random_case(dtype, size, convention):
    points = np.random.default_rng(size).random((517, 3)) + (UTM if dtype == np.float64 else 0)
    options = SIZES[size] | {"convention": convention}
    points = points.astype(dtype)
    return points, options, features_reference.geometric_features(points, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["float32", "float64 at UTM"])
@pytest.mark.parametrize("convention", ["cloudcompare", "pdal"])
def test_features_equal_the_reference(device, dtype, convention):
    for size in range(len(SIZES)):
        points, options, expected = random_case(dtype, size, convention)

        assert_same_shapes(features(device, points, **options), expected, dtype)


@pytest.mark.parametrize("size", SIZES[:2])
def test_queries_batches_and_holes(device, rng, size):
    points, queries = rng.random((200, 3), np.float32), rng.random((33, 3), np.float32)
    points[::17, 1], queries[5] = np.nan, np.inf

    splits = {
        "point_splits": np.array([0, 150, 150, 200]),
        "query_splits": np.array([0, 20, 23, 33]),
    }
    found = check_features(device, points, queries, **size, **splits)

    assert_equal(found["neighbors"][[5, 20, 21, 22]], np.zeros(4, np.int32))
    dense = features(device, points.reshape(2, 100, 3), **size)
    ragged = check_features(device, points, **size, point_splits=np.array([0, 100, 200]))
    assert dense["normal"].shape == (2, 100, 3)
    assert_equal(dense["planarity"].ravel(), ragged["planarity"])


@pytest.mark.parametrize("size", [{"k": 9}, {"radius": 2.0}])
@pytest.mark.parametrize(
    ("dtype", "corner"), [(np.float32, 0), (np.float32, UTM), (np.float64, UTM)]
)
def test_exact_planes_and_lines(device, size, dtype, corner):
    u, v = np.indices((9, 9)).reshape(2, -1, 1)
    tolerance = TOLERANCE[dtype]
    for across, along, normal in [
        ([1, 0, 0], [0, 1, 0], [0, 0, 1]),
        ([0, 1, 0], [0, 0, 1], [1, 0, 0]),
        ([1, 0, 1], [0, 1, 0], [-(0.5**0.5), 0, 0.5**0.5]),
    ]:
        plane = features(device, (u * across + v * along + corner).astype(dtype), **size)
        assert_allclose(plane["normal"], np.tile(normal, (81, 1)), atol=tolerance)
        assert_allclose(plane["verticality"], 1 - normal[2], atol=tolerance)
        assert_allclose(plane["sphericity"], 0, atol=tolerance)
        assert_allclose(plane["planarity"] + plane["linearity"], 1, atol=tolerance)

    steps = np.arange(40)[:, None] * [0.5, 0.5, -0.5]
    line = features(device, (steps + corner).astype(dtype), **size, min_neighbors=3)
    assert_allclose(line["linearity"], 1, atol=tolerance)
    assert_allclose(line["normal"] @ [1, 1, -1], 0, atol=tolerance)
    assert all(np.isfinite(values).all() for values in line.values())


def test_the_middle_of_a_square_is_all_planar(device):
    square = np.indices((3, 3, 1)).reshape(3, -1).T.astype(np.float32)

    found = features(device, square, square[4:5], radius=1.5)

    assert_allclose(found["eigenvalues"], [[2 / 3, 2 / 3, 0]], atol=1e-6)
    assert_allclose(found["eigenentropy"], -4 / 3 * np.log(2 / 3), atol=1e-6)
    assert (found["planarity"], found["omnivariance"], found["neighbors"]) == (1, 0, 9)


@pytest.mark.parametrize("size", [{"k": 50}, {"radius": 2.0}])
def test_too_few_or_coincident_points_have_no_shape(device, rng, size):
    few = rng.random((3, 3), np.float32)
    same = np.tile(few[0], (40, 1))

    for points, queries in [(few, None), (same, None), (same, few), (few[:0], few)]:
        found = features(device, points, queries, **size)
        assert (found.pop("neighbors") == len(points)).all()
        assert np.isfinite(found.pop("reach")).all()
        assert all(np.isnan(values).all() for values in found.values())
    assert np.isfinite(features(device, few, **size, min_neighbors=3)["normal"]).all()
    assert features(device, few[:0], **size)["normal"].shape == (0, 3)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_ratios_do_not_depend_on_the_unit(device, rng, scale):
    points = rng.random((60, 3), np.float32)

    plain, scaled = (features(device, p, k=60) for p in (points, points * np.float32(scale)))

    assert_allclose(scaled["planarity"], plain["planarity"], atol=1e-5)
    assert_allclose(scaled["omnivariance"], plain["omnivariance"] * scale**2, rtol=1e-5)


def test_long_neighbourhoods_stay_accurate(device, rng):
    points = (rng.random((20_000, 3)) * [3, 2, 1]).astype(np.float32)

    check_features(device, points, points[:3], radius=9.0)
    check_features(device, points, points[:3], k=3000)


def test_more_pairs_than_one_pass_holds(device, rng):
    if device.name == "cpu" and device.kernels != "portable":
        pytest.skip("the tuned CPU kernels take one query at a time")
    # Rows are as long as the largest cloud allows, and the small one leaves them nearly empty.
    points, queries = rng.random((4200, 3), np.float32), rng.random((4100, 3), np.float32)
    options = {"k": 4192, "point_splits": np.array([0, 4192, 4200])}

    found = features(device, points, queries, **options, query_splits=np.array([0, 2, 4100]))

    rows = [0, 1, 2, 4001, 4002, 4099]
    expected = features_reference.geometric_features(
        points, queries[rows], **options, query_splits=[0, 2, 6]
    )
    assert_same_shapes({name: found[name][rows] for name in found}, expected, np.float32)


def test_normals_turn_towards_a_place(device, rng):
    directions = rng.standard_normal((400, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)

    found = features(device, directions + UTM, k=10, features="normal", orient=tuple(UTM))

    assert list(found) == ["normal"]
    assert ((found["normal"] * directions).sum(axis=1) < -0.9).all()


def test_an_index_and_strided_points_give_the_same(device, rng):
    points = rng.random((300, 4), np.float32)[::-1, :3]
    index = nf.SpatialIndex(device.put(points))

    found = index.geometric_features(k=10)

    assert list(found) == list(FEATURES[:10])
    for name, values in features(device, points.copy(), k=10, features=list(found)).items():
        assert_equal(device.get(found[name]), values)


def test_torch_tensors_come_back_and_gradients_are_refused(torch_device):
    points = torch.rand(50, 3, device=torch_device, requires_grad=True)

    with pytest.raises(NotImplementedError, match="detach"):
        nf.geometric_features(points, k=8)
    with torch.no_grad():
        assert nf.geometric_features(points.half(), k=8)["normal"].dtype == torch.float32


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": None}, "radius or k must be given"),
        ({"k": 0}, "k must be at least 1"),
        ({"radius": -1}, "radius must"),
        ({"radius": np.ones(5)}, "radius must be one number"),
        ({"min_neighbors": 0}, "min_neighbors must be at least 1"),
        ({"features": ["normal", "flatness"]}, "got 'flatness'"),
        ({"features": []}, "features must be some of"),
        ({"convention": "pcl"}, "convention must be"),
        ({"orient": "down"}, "orient must be"),
        ({"orient": (0, 0, np.nan)}, "orient must be"),
        ({"points": np.zeros((5, 2))}, "3 coordinates"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=f"geometric_features: .*{cause}"):
        nf.geometric_features(**{"points": np.zeros((5, 3)), "k": 4} | options)
