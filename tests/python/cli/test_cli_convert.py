"""`nearfield convert` has to give, a chunk at a time, what writing the whole cloud gives."""

import itertools
import json
import tracemalloc
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from surveys import UTM

import nearfield as nf
from nearfield.cli import main

FORMATS = ["laz", "ply", "pcd", "npy", "csv", "xyz"]


@pytest.fixture(autouse=True)
def _small_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nearfield.io._merge.CHUNK_SIZE", 700)
    monkeypatch.setattr("nearfield.io._read.CHUNK_SIZE", 700)
    monkeypatch.setattr("nearfield.io._sample._EVEN_SHARE", 3)


def convert(arguments):
    assert main(["convert", *arguments.split(), "--quiet"]) == 0


def late_surprises(rng, size=3000):
    """Each column has one value, far from the start, that needs another type or grid."""
    points = rng.integers(0, 5000, (size, 3)) / 100 + UTM
    points[1717, 1] += 0.0003
    whole = rng.integers(0, 200, (5, size)).astype(np.float64)
    whole[0, 2222], whole[1, 1501], whole[2, 2801] = 7.5, 70_000, np.nan
    color = rng.integers(0, 200, (size, 3)).astype(np.uint16)
    color[2903, 1] = 40_000
    identity = np.arange(size)
    identity[1999] = 2**40
    names = "intensity", "point_source_id", "user_data", "classification", "depth"
    return points, dict(zip(names, whole, strict=True)) | {"color": color, "id": identity}


def assert_same_cloud(found, expected):
    found, expected = nf.io.read(found), nf.io.read(expected)
    assert_array_equal(found.points, expected.points, strict=True)
    assert list(found.attributes) == list(expected.attributes)
    for name, values in expected.attributes.items():
        assert_array_equal(found.attributes[name], values, name, strict=True)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, repeat=2)))
def test_any_two_formats(rng, source, target):
    nf.io.write(f"in.{source}", *late_surprises(rng))
    nf.io.write(f"whole.{target}", nf.io.read(f"in.{source}"))

    convert(f"in.{source} -o out.{target}")

    assert_same_cloud(f"out.{target}", f"whole.{target}")


@pytest.mark.parametrize("target", FORMATS)
def test_unlike_inputs_are_joined_by_the_meaning_of_their_attributes(rng, target):
    points = rng.integers(0, 5000, (6, 3)) / 100 + UTM
    first = {"color": np.full((2, 3), 256 * 9, np.uint16), "gps_time": [1.5, 2.5]}
    nf.io.write("a.las", nf.io.PointCloud(points[:2], crs="EPSG:32632"), first)
    nf.io.write("b.pcd", points[2:4], {"color": np.full((2, 3), 7, np.uint8), "depth": [0.5, 1]})
    nf.io.write("c.csv", points[4:], {"GpsTime": [3.5, 4.5]})

    convert(f"a.las b.pcd c.csv -o out.{target}")

    nf.io.write("seen.csv", nf.io.read(f"out.{target}"))
    seen = nf.io.read("seen.csv")
    assert_allclose(seen.points, points, 0, 1e-6)
    assert_array_equal(seen.attributes["red"], [9, 9, 7, 7, 0, 0])
    assert_array_equal(seen.attributes["gps_time"], [1.5, 2.5, np.nan, np.nan, 3.5, 4.5])
    assert_array_equal(seen.attributes["depth"], [np.nan, np.nan, 0.5, 1, np.nan, np.nan])
    if target in ("laz", "ply", "pcd"):
        assert nf.io.read(f"out.{target}").crs.to_epsg() == 32632


def write_las(name, points, point_format=1, scale=0.01, standard_time=True):
    header = laspy.LasHeader(version="1.2", point_format=point_format)
    header.scales, header.offsets = [scale] * 3, points[0].round()
    header.global_encoding.gps_time_type = int(standard_time)
    header.vlrs.append(laspy.VLR("owner", 1, record_data=b"kept"))
    las = laspy.LasData(header)
    las.xyz, las.classification = points, np.arange(len(points)) % 3
    las.write(name)


@pytest.mark.parametrize("second_format", [1, 3])
def test_las_tiles_on_different_grids_lose_no_digit(capsys, second_format):
    near = UTM + np.arange(9)[:, None] / 100
    write_las("a.las", near)
    write_las("b.laz", near + 3000.001, second_format, 0.001)

    assert main(["convert", "a.las", "b.laz", "-o", "out.laz", "--classes", "1,2", "--json"]) == 0

    out, kept = laspy.read("out.laz"), np.arange(9) % 3 > 0
    assert_allclose(out.xyz, np.vstack([near[kept], near[kept] + 3000.001]), 0, 1e-7)
    assert out.header.global_encoding.gps_time_type == 1
    assert out.header.point_format.id == (1 if second_format == 1 else 7)
    assert bool(out.header.vlrs.get_by_id("owner")) == (second_format == 1)
    assert [file["written"] for file in json.loads(capsys.readouterr().out)["files"]] == [6, 6]


def test_a_copy_keeps_faces_and_a_table_keeps_its_codes():
    vertices = np.zeros(3, [(axis, "f4") for axis in "xyz"])
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    parts = map(plyfile.PlyElement.describe, (vertices, faces), ("vertex", "face"))
    plyfile.PlyData(list(parts)).write("mesh.ply")
    convert("mesh.ply -o copy.ply")
    assert plyfile.PlyData.read("copy.ply")["face"].count == 1

    rows = [f"{x}.5,0.0,0.0,1.{x % 3}0" for x in range(2000)]
    for name in "ab":
        Path(f"{name}.csv").write_text("\n".join(["x,y,z,code", *rows]))
    convert("a.csv b.csv -o both.csv --bounds 1000,0,9999,0")
    assert Path("both.csv").read_text().split()[1:] == rows[1000:] * 2


@pytest.mark.parametrize(("source", "target"), [("las", "ply"), ("ply", "laz"), ("pcd", "csv")])
def test_memory_does_not_grow_with_the_file(rng, source, target):
    def peak(size):
        nf.io.write(f"{size}.{source}", *late_surprises(rng, size))
        tracemalloc.start()
        nf.tiled.convert(f"{size}.{source}", f"out.{target}", overwrite=True)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(3000)  # Imports.
    assert peak(40_000) < 1.5 * peak(4000)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.las -o a.las --overwrite", "a.las is an input, which is never overwritten"),
        ("a.las week.las -o week.las --overwrite", "week.las is an input"),
        ("a.las -o week.las", "the output exists already"),
        ("a.las a.las -o o.laz", "is an input twice"),
        ("a.las -o o.e57", "only reads .e57"),
        ("a.las -o o/", "the output must be a file"),
        ("a.las week.las -o o.laz", "GPS week time"),
        ("utm.ply feet.ply -o o.laz", "different coordinate systems"),
        ("a.las cut.ply -o o.laz", "nearfield: cut.ply: "),
        ("a.las -o o.laz --classes 9", "no point of the inputs"),
        ("words.csv numbers.csv -o o.npy", "numbers.csv: attribute 'code' holds numbers, but text"),
        ("words.csv -o o.ply", "o.ply: attribute 'code' holds text"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(capsys, arguments, cause):
    points = UTM + np.arange(2000)[:, None]
    write_las("a.las", points)
    write_las("week.las", points, standard_time=False)
    for name, crs in (("utm", "EPSG:32632"), ("feet", "EPSG:2992")):
        nf.io.write(f"{name}.ply", nf.io.PointCloud(points, crs=crs))
    Path("cut.ply").write_bytes(Path("utm.ply").read_bytes()[:-9])
    Path("words.csv").write_text("x,y,z,code\n1,2,3,tree")
    Path("numbers.csv").write_text("x,y,z,code\n1,2,3,4")
    before = sorted(Path().iterdir())

    assert main(["convert", *arguments.split()]) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(Path().iterdir()) == before


def test_a_join_keeps_the_standard_fields_of_las():
    points = UTM + np.arange(3)[:, None]
    write_las("old.las", points, 3)
    old = laspy.read("old.las")
    old.scan_angle_rank, old.red = [-9] * 3, [68] * 3
    old.write("old.las")
    old.red = [68 * 256] * 3
    old.write("deep.las")
    convert("old.las -o new.ply")
    Path("table.csv").write_text("x,y,z,classification\n512700,5403500,300,2")
    Path("bare.xyz").write_text("512700 5403500 300")

    convert("old.las new.ply table.csv bare.xyz -o all.las")
    convert("old.las deep.las -o colors.las")

    joined = laspy.read("all.las")
    assert list(joined.classification) == [0, 1, 2, 0, 1, 2, 2, 0]
    assert list(joined.scan_angle) == [-1500] * 6 + [0, 0]
    assert not list(joined.point_format.extra_dimensions)
    assert list(laspy.read("colors.las").red >> 8) == [68] * 6


@pytest.mark.parametrize("target", ["laz", "ply", "pcd"])
@pytest.mark.parametrize(
    ("header", "units"),
    [
        ("x (ft),y (ft),z (ft)", ["foot", None]),
        ("x (ft),y (ft),z (m)", ["foot", "metre"]),
        ("longitude,latitude,elevation", ["degree", None]),
    ],
)
def test_the_units_of_a_table_survive(capsys, header, units, target):
    Path("table.csv").write_text(f"{header}\n1.5,2,3")
    convert(f"table.csv -o out.{target}")
    assert main(["info", f"out.{target}", "--json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["files"]
    assert [found["unit"], found["height_unit"]] == units


@pytest.mark.parametrize(("time", "is_standard"), [(83e6, True), (5e5, False)])
def test_a_time_beyond_a_week_is_standard_gps_time(time, is_standard):
    nf.io.write("timed.ply", UTM[None], {"gps_time": [time]})
    convert("timed.ply -o out.laz")
    assert laspy.read("out.laz").header.global_encoding.gps_time_type == is_standard
