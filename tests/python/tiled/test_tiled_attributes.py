"""The jobs keep what their results replace, and take no measure of points marked as noise."""

from pathlib import Path

import numpy as np
import plyfile
import pytest
from numpy.testing import assert_array_equal

import nearfield as nf
from nearfield import tiled

FORMATS = ["laz", "ply", "pcd", "npy", "csv"]


@pytest.fixture
def points(tmp_path, monkeypatch, rng):
    """The first one is an outlier."""
    monkeypatch.chdir(tmp_path)
    return np.vstack([[40, 40, 40], rng.integers(0, 2048, (299, 3)) / 256])


def attributes(path):
    return {n.removeprefix("scalar_"): v for n, v in nf.io.read(path).attributes.items()}


@pytest.mark.parametrize("extension", FORMATS)
def test_replaced_values_stay_under_another_name(points, rng, extension):
    old = {"normal": np.float32(rng.integers(0, 9, (300, 3))), "Planarity": np.arange(300.0)}
    nf.io.write(f"a.{extension}", points, old)
    before = attributes(f"a.{extension}")

    for source, target in ("ab", "bc"):
        tiled.features(f"{source}.{extension}", f"{target}.{extension}", k=8, device="cpu")

    after = attributes(f"c.{extension}")
    for name in [name for name in before if name.lower().startswith(("no", "nx", "nz", "pla"))]:
        assert_array_equal(after[f"original_{name}"], before[name])
    assert_array_equal(after["original_planarity_2"], attributes(f"b.{extension}")["planarity"])


def test_a_table_keeps_its_own_distance(points):
    Path("a.csv").write_text("x,y,z,Distance,code\n40,40,43,far,0001\n")
    np.save("b.npy", points)

    tiled.distance("a.csv", "o.csv", reference="b.npy", device="cpu")

    expected = "x,y,z,code,original_Distance,distance\n40.0,40.0,43.0,0001,far,3\n"
    assert Path("o.csv").read_text() == expected


@pytest.mark.parametrize("extension", FORMATS)
def test_outliers_keep_their_classes_in_every_tile(points, extension):
    a, b = f"a.{extension}", f"b.{extension}"
    nf.io.write(a, points[:150], {"classification": np.full(150, 2, np.uint8)})
    nf.io.write(b, points[150:], {"classification": np.ones(150, np.uint8)})

    tiled.outliers([a, b], "out", device="cpu")
    tiled.outliers(f"out/{a}", f"again.{extension}", device="cpu")
    tiled.outliers(b, f"plain.{extension}", device="cpu")

    marked, again = attributes(f"out/{a}"), attributes(f"again.{extension}")
    assert marked["classification"].tolist() == [7] + [2] * 149
    assert marked["original_classification"].tolist() == [2] * 150
    assert list(marked) == list(attributes(f"out/{b}")) == list(again)
    assert_array_equal(again["original_classification"], 2)
    assert list(attributes(f"plain.{extension}")) == list(attributes(b))


@pytest.mark.parametrize(
    ("job", "settings", "faces"),
    [
        ("features", {"k": 5}, 1),
        ("downsample", {"count": 999}, 1),
        ("outliers", {"remove": True}, 0),
    ],
)
def test_faces_stay_with_all_points(points, job, settings, faces):
    vertex = plyfile.PlyElement.describe(np.rec.fromarrays(points.T, names="x,y,z"), "vertex")
    face = plyfile.PlyElement.describe(np.array([([0, 1, 2],)], [("corners", "i4", 3)]), "face")
    plyfile.PlyData([vertex, face]).write("a.ply")
    np.save("b.npy", points[1:] + 0.125)

    getattr(tiled, job)(["a.ply", "b.npy"], "out", device="cpu", **settings)

    elements = plyfile.PlyData.read("out/a.ply").elements
    assert [element["corners"][0].tolist() for element in elements[1:]] == [[0, 1, 2]] * faces


@pytest.fixture
def noisy(points):
    """Writes two tiles, with and without their marked points, and gives the mask of the others."""
    classes = np.resize(np.uint8([2, 7, 2, 18, 2, 2]), 300)
    withheld = np.arange(300) % 6 == 5
    cloud = nf.io.PointCloud(points, {"classification": classes, "withheld": withheld})
    counts = (classes == 2) & ~withheld

    def write(extension):
        for name, rows in {"a": np.arange(300) < 150, "b": np.arange(300) >= 150}.items():
            nf.io.write(f"{name}.{extension}", cloud.select(rows))
            nf.io.write(f"clean {name}.{extension}", cloud.select(rows & counts))
        return counts[:150]

    return write


@pytest.mark.parametrize("extension", ["las", "ply", "csv"])
@pytest.mark.parametrize(
    ("job", "settings", "result"),
    [
        ("features", {"k": 8}, "planarity"),
        ("features", {"radius": 2}, "neighbors"),
        ("outliers", {"std_ratio": 0.1}, "classification"),
        ("distance", {}, "distance"),
    ],
)
def test_marked_points_pass_through_and_count_for_nothing(noisy, extension, job, settings, result):
    counts = noisy(extension)

    def run(prefix):
        a, b = f"{prefix}a.{extension}", f"{prefix}b.{extension}"
        inputs, more = ([a], {"reference": b}) if job == "distance" else ([a, b], {})
        summary = getattr(tiled, job)(inputs, "out/", device="cpu", **settings, **more)
        return attributes(f"out/{a}"), summary.statistics

    (found, statistics), (expected, clean_statistics) = run(""), run("clean ")

    assert_array_equal(found[result][counts], expected[result])
    assert statistics == pytest.approx(clean_statistics, rel=1e-12)
    for name, values in attributes(f"a.{extension}").items():
        assert_array_equal(found[name][~counts], values[~counts])


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        ("downsample", {"voxel": 3}),
        ("outliers", {"remove": True}),
        ("downsample", {"count": 9}),
    ],
)
def test_marked_points_decide_nothing_about_which_points_stay(noisy, job, settings):
    noisy("las")

    for name in ("a.las", "clean a.las"):
        getattr(tiled, job)(name, "out/", device="cpu", **settings)

    found = nf.io.read("out/a.las")
    counts = (found.attributes["classification"] == 2) & (found.attributes["withheld"] == 0)
    assert_array_equal(found.points[counts], nf.io.read("out/clean a.las").points)
    assert np.count_nonzero(~counts) == 75
