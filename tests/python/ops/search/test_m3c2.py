import numpy as np
import pytest
import torch
from clouds import picker
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf

SIZES = {"normal_radius": 2.0, "cylinder_radius": 0.8, "max_distance": 2.3}


def hills(rng, size, lift=0.0):
    x, y = 20 * rng.random((2, size))
    return np.c_[x, y, 2 * np.sin(x / 3) + np.cos(y / 2) + lift + rng.normal(0, 0.05, size)]


def m3c2(device, points, reference, **options):
    found = nf.m3c2(device.put(points), device.put(reference), **device.put_all(options))
    return {name: device.get(values) for name, values in found.items()}


def heights_in_cylinder(points, core, normal, radius, reach):
    offsets = points.astype(np.float64) - core
    offsets = offsets[np.isfinite(offsets).all(axis=1)]
    normal = normal / np.linalg.norm(normal)
    heights = offsets @ normal
    aside = np.linalg.norm(np.cross(offsets, normal), axis=1)
    return heights[(aside <= radius) & (abs(heights) < max(reach, radius))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_cylinders_equal_testing_every_point(device, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    dtype, place = pick(("f4", 0), ("f8", 0), ("f8", 5e6))
    points, reference, cores = (
        (hills(rng, size, lift) + place).astype(dtype)
        for size, lift in ((pick(0, 17, 3000), 0.3), (pick(0, 300, 5000), 0), (40, 0))
    )
    points[::7, 1] = cores[3, 0] = np.nan
    normals = (rng.normal(size=(40, 3)) * pick(1, 1e-30, 1e30)).astype(dtype)
    normals[:4], normals[4] = [[1, 0, 0], [0, -1, 0], [0, 0, 1], [0, 0, 1]], 0
    radius, reach, error = pick(0.3, 1.5, 40), pick(0.1, 3, 1000), pick(0, 0.02)
    options = {"cylinder_radius": radius, "max_distance": reach, "registration_error": error}

    found = m3c2(device, points, reference, core_points=cores, normals=normals, **options)

    close = {"rtol": 0, "atol": 1e-4 if dtype == "f4" else 1e-9}
    for i, cylinder in enumerate(zip(cores.astype("f8"), normals.astype("f8"), strict=True)):
        new, old = (heights_in_cylinder(x, *cylinder, radius, reach) for x in (points, reference))
        spreads = np.array([new.std(ddof=1), old.std(ddof=1)])
        lod = 1.96 * (np.sqrt((spreads**2 / [len(new), len(old)]).sum()) + error)
        assert (found["count"][i], found["reference_count"][i]) == (len(new), len(old))
        assert_allclose([found["spread"][i], found["reference_spread"][i]], spreads, **close)
        assert_allclose(found["distance"][i], new.mean() - old.mean(), **close)
        assert_allclose(found["lod"][i], lod, **close)
    assert_array_equal(found["significant"], abs(found["distance"]) > found["lod"])
    assert_array_equal(found["normal"], normals)


def test_results_equal_those_of_py4dgeo(device, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # It writes a log there.
    py4dgeo = pytest.importorskip("py4dgeo")
    points, reference, cores = hills(rng, 6000, 0.04), hills(rng, 5000), hills(rng, 500)
    theirs = py4dgeo.M3C2(
        epochs=(py4dgeo.Epoch(reference), py4dgeo.Epoch(points)),
        corepoints=cores,
        normal_radii=[2.0],
        cyl_radius=0.8,
        max_distance=2.3,
        registration_error=0.001,
    )
    distances, details = theirs.run()

    found = m3c2(device, points, reference, core_points=cores, registration_error=0.001, **SIZES)

    expected = {"distance": distances, "lod": details["lodetection"], "normal": theirs.directions()}
    expected |= {"count": details["num_samples2"], "reference_count": details["num_samples1"]}
    expected |= {"spread": details["spread2"], "reference_spread": details["spread1"]}
    for name, values in expected.items():
        assert_allclose(found[name], values, 0, 1e-11, err_msg=name)
    assert 0.2 < found["significant"].mean() < 0.8


def test_the_sign_follows_the_normal_and_a_far_layer_keeps_its_spread(device):
    x, y = np.mgrid[:21, :21].reshape(2, -1) / 2
    floor = np.float32(np.c_[x, y, 0 * x])
    roof = np.float32(np.c_[x, y, 100 + np.resize([-0.01, 0.01], len(x))])
    options = {"normal_radius": 200, "cylinder_radius": 3, "max_distance": 150}

    assert_allclose(m3c2(device, roof, floor, **options)["distance"], 100, 1e-4)
    found = m3c2(device, roof, floor, orient=[5, 5, -9], **options)
    assert_allclose(found["distance"], -100, 1e-4)
    assert_allclose(found["spread"], 0.01, 0.03)
    assert found["significant"].all()


def test_a_core_point_without_a_normal_has_no_result(device, rng):
    points, cores = hills(rng, 500), np.array([[99.0, 0, 0]])
    found = m3c2(device, points, points, core_points=cores, **SIZES)
    assert [found[name].item() for name in ("count", "significant")] == [0, False]
    assert np.isnan([found["distance"][0], found["lod"][0], *found["normal"][0]]).all()


def test_tensors_give_tensors_and_no_gradient(torch_device, rng):
    points, reference = (torch.tensor(hills(rng, 900, z), device=torch_device) for z in (0.5, 0))
    found = nf.m3c2(points, reference, **SIZES)
    assert found["significant"].dtype == torch.bool
    assert 0.3 < found["distance"].nanmedian() < 0.5
    with pytest.raises(RuntimeError, match="points"):
        nf.m3c2(points.requires_grad_(), reference, **SIZES)["distance"].sum().backward()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reference": np.zeros((4, 2))}, r"reference must have shape \(num_reference, 3\)"),
        ({"core_points": np.zeros((4, 3), "f4")}, "core_points must"),
        ({"normals": np.ones((5, 3))}, "one of normal_radius and normals must be given, got 2"),
        ({"normal_radius": None}, "one of normal_radius and normals must be given, got 0"),
        ({"normal_radius": None, "normals": np.ones((4, 3))}, "normals must have shape"),
        ({"cylinder_radius": 0}, "cylinder_radius must be from"),
        ({"max_distance": np.inf}, "max_distance must be from"),
        ({"registration_error": -1}, "registration_error must be from 0"),
        ({"orient": "down"}, "orient must be"),
    ],
)
def test_bad_input(change, cause):
    arguments = {"points": np.zeros((5, 3)), "reference": np.zeros((6, 3)), **SIZES} | change
    with pytest.raises((TypeError, ValueError), match=f"m3c2: {cause}"):
        nf.m3c2(**arguments)
