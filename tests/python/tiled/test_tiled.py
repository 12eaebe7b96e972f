"""The jobs against NumPy, and tiles that take turns against one run in memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import features_reference
import numpy as np
import pytest
import search_reference
from numpy.testing import assert_allclose, assert_array_equal
from surveys import JOBS, UTM, Survey

import nearfield as nf


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return Survey(tmp_path_factory.mktemp("survey"))


@pytest.fixture
def in_memory(survey, tmp_path):
    def run(job, **options):
        summary = survey.run(job, tmp_path / "out.npy", tiled=False, **options)
        return nf.io.read(survey.whole).points, np.load(tmp_path / "out.npy"), summary.statistics

    return run


@pytest.mark.parametrize("job", JOBS)
def test_tiles_equal_one_run(survey, tmp_path, job):
    summary = survey.run(job, tmp_path / "out")

    survey.check(job, tmp_path / "out", summary)


@pytest.mark.parametrize(
    "job", ["features by k", "outliers", "voxels", "samples", "distance", "m3c2"]
)
@pytest.mark.parametrize("name", nf.devices()[1:])
def test_other_devices_equal_the_cpu(survey, tmp_path, job, name):
    summary = survey.run(job, tmp_path / "out", device=name)

    assert summary.devices == [name]
    survey.check(job, tmp_path / "out")


@pytest.mark.parametrize("job", ["features by radius", "outliers", "voxels", "distance"])
def test_a_device_without_float64_gets_moved_points(survey, tmp_path, monkeypatch, job):
    with monkeypatch.context() as patched:
        patched.setattr(nf, "device_info", lambda _: {"float64": False})
        summary = survey.run(job, tmp_path / "out")
    survey.run(job, tmp_path / "exact.npy", tiled=False)

    found = np.concatenate([np.load(file.output) for file in summary.files])
    exact = np.load(tmp_path / "exact.npy")
    assert abs(summary.origin - UTM).max() < 1000
    for name in {"x", "id", "neighbors", "planarity", "classification", "distance"}:
        if name in exact.dtype.names and job != "voxels":
            assert_allclose(found[name], exact[name], 1e-6, 1e-5, err_msg=name)
    assert len(found) == len(exact)


def test_any_executor_will_do(survey, tmp_path):
    stages = []
    with ThreadPoolExecutor(3) as pool:
        survey.run("outliers", tmp_path, executor=pool, progress=lambda *step: stages.append(step))

    survey.check("outliers", tmp_path)
    assert stages == [(s, i, 9) for s in ("reading", "measuring", "processing") for i in range(10)]


def test_features_are_the_reference(in_memory):
    points, found, statistics = in_memory("features by both")

    expected = features_reference.geometric_features(points, **JOBS["features by both"][1])
    assert_array_equal(found["neighbors"], expected["neighbors"])
    assert_allclose(found["planarity"], expected["planarity"], atol=1e-6)
    assert statistics["too_few"] == np.isnan(expected["planarity"]).sum() > 5


def test_outliers_are_those_beyond_the_threshold(in_memory):
    points, found, statistics = in_memory("outliers")

    spacing = search_reference.knn(points, k=8, exclude_self=True)[1].mean(axis=1)
    finite = spacing[np.isfinite(spacing)]
    threshold = finite.mean() + 0.1 * finite.std(ddof=1)
    assert statistics["threshold"] == pytest.approx(threshold, rel=1e-12)
    assert_array_equal(found["classification"], 7 * (spacing > threshold))
    assert statistics["outliers"] == 8


def test_each_voxel_keeps_the_point_nearest_to_its_centroid(in_memory):
    points, found, _ = in_memory("voxels")

    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    voxels = np.unique(points[rows] // 3, axis=0, return_inverse=True)[1]
    assert len(found) == voxels.max() + 1
    for voxel in range(len(found)):
        members = rows[voxels == voxel]
        local = points[members] - UTM
        distances = np.linalg.norm(local - local.mean(axis=0), axis=1)
        assert distances[np.isin(members, found["id"])] == pytest.approx([distances.min()])
    assert (np.diff(found["id"]) > 0).all()


def test_samples_are_the_farthest_points(in_memory):
    points, found, _ = in_memory("samples")

    assert_array_equal(found["id"], np.sort(search_reference.farthest_point_sample(points, 77)))


def test_samples_among_a_share_do_not_depend_on_the_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr("nearfield.tiled._downsample._LEAST_CANDIDATES", 1)
    survey = Survey(tmp_path)

    summary = survey.run("samples", tmp_path / "out")

    assert summary.statistics["candidates"] == pytest.approx(8 * 77, abs=3)
    survey.check("samples", tmp_path / "out", summary)


def test_distances_are_to_the_nearest_point(survey, in_memory):
    points, found, statistics = in_memory("distance")

    expected = search_reference.knn(nf.io.read(survey.reference).points, points, k=1)[1][:, 0]
    expected[7] = np.nan
    assert_array_equal(found["distance"], expected.astype(np.float32))
    assert statistics["rms"] == pytest.approx(np.nanmean(expected**2) ** 0.5)


def test_memory_follows_the_tile_and_not_the_survey(tmp_path, rng):
    tile = rng.random((5000, 3)) * [50, 50, 1]
    paths = [tmp_path / f"{i}.npy" for i in range(30)]
    for i, path in enumerate(paths):
        np.save(path, tile + np.array([50 * i, 0, 0]))

    def peak(tiles):
        tracemalloc.start()
        try:
            nf.tiled.features(tiles, tmp_path / "out", k=8, device="cpu", overwrite=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(paths[:3])  # The first job of a process also imports modules.
    assert peak(paths) < 1.3 * peak(paths[:3])


def test_a_bad_tile_stops_the_job_before_any_output(survey, tmp_path):
    (tmp_path / "bad.ply").write_text("not a scan")

    with pytest.raises(ValueError, match=r"bad\.ply: not a PLY"):
        nf.tiled.features([*survey.tiles, tmp_path / "bad.ply"], tmp_path / "out", k=5)

    assert [path.name for path in tmp_path.iterdir()] == ["bad.ply"]


@pytest.mark.parametrize(
    ("job", "settings", "cause"),
    [
        ("features", {}, "radius or k must be given"),
        ("outliers", {"k": 1.5}, "k must be a positive integer"),
        ("outliers", {"worker": 2}, "unexpected keyword argument 'worker'"),
        ("downsample", {"voxel": 1, "count": 1}, "exactly one of"),
        ("downsample", {"voxel": 1e-9}, "too small for points that span"),
        ("distance", {"reference": []}, "the reference has no points"),
    ],
)
def test_bad_settings_are_named(survey, tmp_path, job, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        getattr(nf.tiled, job)(survey.whole, tmp_path / "out.ply", **settings)


@pytest.mark.parametrize("voxel", [0.05, 0.1])
def test_points_on_a_face_go_into_the_cells_of_voxelize(tmp_path, voxel):
    points = np.round(np.random.default_rng(0).random((3000, 3)) + UTM + 0.37, 2)
    tiles = [tmp_path / "a.npy", tmp_path / "b.npy"]
    np.save(tiles[0], points[:1000])
    np.save(tiles[1], points[1000:])

    summary = nf.tiled.downsample(tiles, tmp_path / "out", voxel=voxel)

    kept = np.concatenate([np.load(file.output) for file in summary.files])
    cells = [len(np.asarray(nf.voxelize(p, voxel).splits)) - 1 for p in (points, kept)]
    assert cells == [len(kept)] * 2
