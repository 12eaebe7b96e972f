import numpy as np
import pytest
import torch
import voxel_reference as reference
from checks import assert_close, assert_equal
from clouds import cloud, picker, random_splits
from hypothesis import given
from hypothesis import strategies as st

import nearfield as nf

seeds = given(seed=st.integers(0, 2**32))
TOLERANCES = {"float16": 1e-3, "float32": 1e-6, "float64": 1e-14}


def random_cloud(rng, dims=(1, 2, 3, 3, 3, 8)):
    pick = picker(rng)
    kind = pick("uniform", "lattice", "clustered", "holed")
    points = cloud(rng, (pick(0, 1, 40, 700), pick(*dims)), kind, pick("f2", "f4", "f4", "f8"))
    return points, {"point_splits": pick(None, random_splits(rng, len(points), 4))}


def fetched(device, voxels):
    return {name: device.get(array) for name, array in voxels._asdict().items()}


def assert_same_voxels(device, voxels, expected, index_dtype="int64"):
    found = fetched(device, voxels)
    for name, array in expected.items():
        is_index = name in ("indices", "point_voxels")
        assert_equal(found[name], array.astype(index_dtype) if is_index else array)


@seeds
def test_voxelize_equals_the_reference(any_device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, options = random_cloud(rng)
    size = pick(0.125, 0.3, 2.0, 1e-7, rng.random(points.shape[1]) + 0.01)
    options |= {
        "origin": pick(0, -0.25, rng.random(points.shape[1])),
        "bounds": pick(None, None, (-0.375, 0.25)),
        "max_points": pick(None, None, 0, 2),
        "max_voxels": pick(None, None, 0, 3),
    }
    dtype = pick("int32", "int64")
    given = any_device.put_all(options) | {"index_dtype": dtype, "check": pick(True, False)}
    found = nf.voxelize(any_device.put(points), size, **given)
    assert_same_voxels(any_device, found, reference.voxelize(points, size, **options), dtype)
    assert int(found.overflow) == 0


@seeds
def test_a_capacity_gives_the_start_of_the_full_result(any_device, seed):
    rng = np.random.default_rng(seed)
    points, options = random_cloud(rng)
    capacity, check = picker(rng)(0, 5, 800), picker(rng)(True, False)
    full = reference.voxelize(points, 0.125, **options)
    arguments = any_device.put_all({"points": points, **options})
    found = nf.voxelize(**arguments, voxel_size=0.125, capacity=capacity, check=check)

    kept = min(capacity, len(full["coordinates"]))
    spare, listed = capacity - kept, full["splits"][kept]
    expected = {
        "coordinates": np.pad(full["coordinates"][:kept], ((0, spare), (0, 0))),
        "indices": np.pad(full["indices"][:listed], (0, len(points) - listed), constant_values=-1),
        "splits": np.pad(full["splits"][: kept + 1], (0, spare), "edge"),
        "voxel_splits": full["voxel_splits"].clip(max=kept),
        "point_voxels": np.where(full["point_voxels"] < kept, full["point_voxels"], -1),
    }
    assert_same_voxels(any_device, found, expected)
    assert int(found.overflow) == len(full["coordinates"]) - kept


def test_a_grid_of_more_than_2_to_the_48_cells(any_device):
    points = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])
    found = nf.voxelize(any_device.put(points * 512), 2**-7)
    assert_equal(any_device.get(found.coordinates), np.int32(points * 2**16))


def test_a_full_voxel_keeps_the_lowest_indices(any_device, rng):
    found = nf.voxelize(any_device.put(rng.random((1000, 3))), 1, max_points=5)
    assert_equal(any_device.get(found.indices), np.arange(5))


def test_a_point_on_the_upper_bound_has_its_own_voxel(any_device):
    points = any_device.put(np.float32([[2, 0], [0, 1], [2.5, 0]]))
    found = nf.voxelize(points, 1, bounds=(0, 2))
    assert any_device.get(found.coordinates).tolist() == [[2, 0], [0, 1]]


def test_unchecked_points_that_fit_nowhere_are_left_out(any_device):
    points = any_device.put(np.float32([[0], [1e20], [1], [2]]))
    for splits, expected in [([0, 3], [0, -1, 1, -1]), ([0, 9], [-1] * 4), ([0, 3, 2], [-1] * 4)]:
        found = nf.voxelize(points, 1, point_splits=splits, check=False)
        assert any_device.get(found.point_voxels).tolist() == expected


@seeds
def test_voxel_pool_equals_the_reference(any_device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, options = random_cloud(rng, dims=(2, 3))
    features = rng.integers(-9, 3, (len(points), pick(0, 1, 5))).astype(
        pick("f2", "f4", "i4", "i8")
    )
    size, position, reduce = pick(0.25, 4.0), pick("mean", "nearest", "center"), pick("mean", "max")
    reduce = pick(reduce, reduce, "nearest")
    arguments = any_device.put_all({"points": points, "features": features, **options})
    found = nf.voxel_pool(**arguments, voxel_size=size, position=position, reduce=reduce)

    voxels, points = reference.voxelize(points, size, **options), reference.wide(points)
    centres = (voxels["coordinates"] * size + size / 2).astype(points.dtype)
    nearest = [
        members[((points[members] - centre) ** 2).sum(1).argmin()]
        for members, centre in zip(reference.rows(voxels), centres, strict=True)
    ]
    places = {
        "mean": reference.means(points, voxels),
        "nearest": points[nearest],
        "center": centres,
    }
    values = {
        "mean": reference.means(features, voxels),
        "nearest": features[nearest],
        "max": reference.pooled(features, voxels, lambda members: features[members].max(0)),
    }
    assert_same_voxels(any_device, found.voxels, voxels)
    assert_close(any_device.get(found.points), places[position], 4 * TOLERANCES[points.dtype.name])
    assert_equal(any_device.get(found.features), values[reduce])


def test_the_mean_of_far_points_loses_no_digits(any_device, rng):
    points = (4e6 + rng.integers(0, 32, (5000, 3)) / 4).astype(np.float32)
    found = nf.voxel_pool(any_device.put(points), 8)
    assert_equal(any_device.get(found.points), np.float32([points.mean(0, dtype=np.float64)]))


@seeds
def test_grid_subsample_equals_the_reference(any_device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    points, options = random_cloud(rng, dims=(3,))
    size, options["max_voxels"] = pick(0.125, 0.3, 3.0), pick(None, 4)
    features, labels = rng.random((len(points), 2)), rng.integers(-2, 3, len(points), np.int32)
    arguments = any_device.put_all({"points": points, "features": features, "labels": labels})
    found = nf.grid_subsample(**arguments, voxel_size=size, **any_device.put_all(options))

    voxels, points = reference.kpconv_voxels(points, size, **options), reference.wide(points)
    usual = reference.pooled(
        labels, voxels, lambda rows: np.bincount(labels[rows] + 2).argmax() - 2
    )
    assert_same_voxels(any_device, found.voxels, voxels)
    atol = TOLERANCES[points.dtype.name]
    np.testing.assert_allclose(
        any_device.get(found.points), reference.means(points, voxels), rtol=0, atol=atol
    )
    assert_close(any_device.get(found.features), reference.means(features, voxels), 1e-14)
    assert_equal(any_device.get(found.labels), usual)


@pytest.mark.parametrize(
    "pool",
    [
        lambda p, f: nf.voxel_pool(p, 0.5, features=f),
        lambda p, f: nf.voxel_pool(p, 0.5, features=f, position="nearest", reduce="max"),
        lambda p, f: nf.voxel_pool(p, 0.5, features=f, reduce="nearest", point_splits=[0, 4, 12]),
        lambda p, f: nf.grid_subsample(p, 0.5, features=f, max_voxels=2),
    ],
)
def test_gradients(torch_device, rng, pool):
    inputs = [torch.tensor(rng.random((12, 2)), device=torch_device).requires_grad_() for _ in "pf"]
    assert torch.autograd.gradcheck(lambda *both: pool(*both)[:2], inputs)
    assert torch.autograd.gradgradcheck(lambda *both: pool(*both)[:2], inputs, fast_mode=True)


@pytest.mark.parametrize("reduce", ["mean", "nearest", "max"])
def test_no_points_give_an_empty_gradient(torch_device, reduce):
    features = torch.zeros(0, 2, device=torch_device, requires_grad=True)
    points = torch.zeros(0, 3, device=torch_device)
    nf.voxel_pool(points, 1, features=features, reduce=reduce).features.sum().backward()
    assert features.grad.shape == (0, 2)


POINTS = np.arange(15, dtype=np.float32).reshape(5, 3)


@pytest.mark.parametrize(
    ("op", "change", "error", "message"),
    [
        ("voxelize", {"voxel_size": 0}, ValueError, "voxel_size must be positive"),
        ("voxelize", {"voxel_size": 1e-42}, ValueError, "voxel_size must be positive, and finite"),
        ("voxelize", {"voxel_size": [1, 1]}, ValueError, "voxel_size must be one number or one"),
        ("voxelize", {"voxel_size": "1"}, TypeError, "voxel_size must be a number"),
        ("voxelize", {"voxel_size": 1e-9}, ValueError, "points must lie within .* at row 1"),
        ("voxelize", {"origin": np.nan}, ValueError, "origin must be finite"),
        ("voxelize", {"bounds": (2, 1)}, ValueError, "bounds must rise"),
        ("voxelize", {"bounds": (1, 2, 3)}, ValueError, "bounds must be a pair"),
        ("voxelize", {"max_points": -1}, ValueError, "max_points must be at least 0"),
        ("voxelize", {"point_splits": [0, 9]}, ValueError, "point_splits .* got 9"),
        ("voxelize", {"points": np.zeros((1, 9))}, ValueError, "points must have at most 8"),
        ("voxelize", {"points": POINTS[None]}, ValueError, "points must have shape"),
        ("voxel_pool", {"features": POINTS[:2]}, ValueError, "features must have shape"),
        ("voxel_pool", {"features": POINTS > 0}, TypeError, "features must be floating-point"),
        ("voxel_pool", {"reduce": "min"}, ValueError, "reduce must be"),
        ("grid_subsample", {"labels": np.arange(5)}, TypeError, "labels must be int32"),
    ],
)
def test_the_error_names_the_argument(any_device, op, change, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        getattr(nf, op)(**any_device.put_all({"points": POINTS, "voxel_size": 1} | change))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("capacity", [None, 9])
@pytest.mark.parametrize(
    ("size", "origin", "low", "high", "first", "last"),
    [
        (0.075, -54, -54, 54, 0, 1439),
        (0.16, 0, 0, 69.12, 0, 431),
        (0.05, -40, -40, 40, 0, 1599),
        (0.1, -75.2, -75.2, 75.2, 0, 1503),
        (0.3, 0, -2.1, 2.7, -7, 8),
        (0.7, 0, -4.9, 2.1, -7, 2),
        (0.4, 0, -1, 1, -3, 2),
        (2, 5e6, 5e6, 5e6 + 4.5, 0, 2),
        (0.25, 0, 0, 5e5 + 0.0625, 0, 2_000_000),
    ],
)
def test_no_cell_lies_beyond_the_bounds(
    any_device, dtype, capacity, size, origin, low, high, first, last
):
    points = np.array([[low], [np.nextafter(dtype(high), dtype(low))]], dtype)
    options = {"origin": origin, "bounds": (low, high), "capacity": capacity}
    found = nf.voxelize(any_device.put(points), size, **options, check=capacity is None)
    assert any_device.get(found.coordinates)[:2, 0].tolist() == [first, last]


def test_bounds_that_were_float32_span_the_same_cells(any_device):
    size, high = np.float32([0.16, 69.12])
    points = any_device.put(np.nextafter(high, 0).reshape(1, 1))
    assert any_device.get(nf.voxelize(points, size, bounds=(0, high)).coordinates) == 431


@pytest.mark.parametrize("capacity", [0, 5, 90])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("way", ["mean", "nearest", "max", "subsample"])
def test_a_capacity_gives_the_start_of_the_pooled_voxels_and_then_zeros(
    any_device, rng, capacity, dtype, way
):
    points, features = (
        rng.random((200, 3), np.float32),
        (9 * rng.random((200, 2)) - 12).astype(dtype),
    )
    points[::17] = np.nan
    options = {"features": any_device.put(features), "point_splits": [0, 50, 200]}
    if way == "subsample":
        op, options["labels"] = nf.grid_subsample, any_device.put(rng.integers(1, 4, 200, np.int32))
    else:
        op, options["reduce"] = nf.voxel_pool, way
        options["position"] = "nearest" if way == "nearest" else "mean"
    *full, _ = op(any_device.put(points), 0.4, **options)
    *fixed, voxels = op(any_device.put(points), 0.4, capacity=capacity, **options)
    for found, whole in zip(map(any_device.get, fixed), map(any_device.get, full), strict=True):
        expected = np.zeros((capacity, *whole.shape[1:]), whole.dtype)
        expected[: len(whole)] = whole[:capacity]
        np.testing.assert_array_equal(found, expected)
        assert any_device.get(voxels.overflow) == max(len(whole) - capacity, 0)
