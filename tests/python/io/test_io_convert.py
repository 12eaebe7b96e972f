"""Colours, normals and standard fields mean the same in every pair of formats.

The inputs come from each format's own library, and other programs read the outputs.
"""

import json
from dataclasses import replace

import laspy
import numpy as np
import plyfile
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pypcd4 import pypcd4
from readers import pdal, through_open3d, through_pdal

import nearfield as nf

POINTS = np.array([[0.5, 1.25, 2], [3.1, 4.2, 5.3], [-6, 7.75, 8]])
COLORS = np.array([[255, 128, 0], [1, 2, 3], [144, 255, 255]], np.uint8)
NORMALS = np.array([[0, 0.6, 0.8], [1, 0, 0], [0, -1, 0]], np.float32)
PACKED = COLORS.astype("<u4") @ np.array([65536, 256, 1], "<u4")
RGB = ["red", "green", "blue"]


def las(path, colors, normal_names=("normal x", "normal y", "normal z")):
    data = laspy.create(point_format=3)
    data.add_extra_dims([laspy.ExtraBytesParams(name, "f4") for name in normal_names])
    data.x, data.y, data.z = POINTS.T
    data.red, data.green, data.blue = colors.T
    for name, values in zip(normal_names, NORMALS.T, strict=False):
        data[name] = values
    data.write(path)


def records(names, columns):
    return np.rec.fromarrays([*POINTS.T, *columns, *NORMALS.T], names=["x", "y", "z", *names])


def ply(path, names, columns):
    vertex = records([*names, "nx", "ny", "nz"], columns)
    plyfile.PlyData([plyfile.PlyElement.describe(vertex, "vertex")]).write(path)


def pcd(path, name, packed):
    data = records([name, "normal_x", "normal_y", "normal_z"], [packed])
    names = data.dtype.names
    types = [data.dtype[name] for name in names]
    cloud = pypcd4.PointCloud.from_points([np.zeros(3)] * len(names), names, types)
    cloud.pc_data = data
    cloud.save(path, pypcd4.Encoding.BINARY)


def csv(path, names, colors):
    table = np.column_stack([POINTS, colors, NORMALS])
    np.savetxt(path, table, "%.9g", ",", header=f"X,Y,Z,{names},Nx,Ny,Nz", comments="")


SOURCES = {
    "16 bits.las": lambda path: las(path, COLORS * np.uint16(257)),
    "shifted.laz": lambda path: las(
        path, COLORS * np.uint16(256), ("NormalX", "NormalY", "NormalZ")
    ),
    "8 bits.las": lambda path: las(path, COLORS, ("nx", "ny", "nz")),
    "bytes.ply": lambda path: ply(path, RGB, COLORS.T),
    "diffuse.ply": lambda path: ply(path, [f"diffuse_{name}" for name in RGB], COLORS.T),
    "reals.ply": lambda path: ply(path, RGB, np.float32(COLORS.T / 255)),
    "16 bits.ply": lambda path: ply(path, RGB, COLORS.T * np.uint16(257)),
    "rgb.pcd": lambda path: pcd(path, "rgb", PACKED.view("f4")),
    "opaque rgb.pcd": lambda path: pcd(path, "rgb", (PACKED | 0xFF000000).view("f4")),
    "rgba.pcd": lambda path: pcd(path, "rgba", PACKED | 0xFF000000),
    "letters.csv": lambda path: csv(path, "R,G,B", COLORS),
    "reals.csv": lambda path: csv(path, "Rf,Gf,Bf", COLORS / 255),
    "16 bits.csv": lambda path: csv(path, "Red,Green,Blue", COLORS * np.uint16(257)),
    "records.npy": lambda path: np.save(path, records([*RGB, "nx", "ny", "nz"], COLORS.T)),
}


@pytest.fixture(scope="module")
def clouds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for name, make in SOURCES.items():
        make(folder / name)
    return {name: nf.io.read(folder / name) for name in SOURCES}


def conversions(clouds, folder, extension):
    """Every source in another format, written in this one."""
    for name, cloud in clouds.items():
        if not name.replace(".laz", ".las").endswith(extension):
            if extension == "pts":
                kept = {n: v for n, v in cloud.attributes.items() if n[0] not in "nN" or "_r" in n}
                cloud = replace(cloud, attributes=kept)
            nf.io.write(path := folder / f"{name}.{extension}", cloud)
            yield path


def stacked(columns, names):
    return np.column_stack([columns[name] for name in names])


def test_las_has_16_bits(clouds, tmp_path):
    for path in conversions(clouds, tmp_path, "las"):
        out = laspy.read(path)
        assert_array_equal(stacked(out, RGB), COLORS * np.uint16(257), path.name)
        assert_allclose(stacked(out, ["NormalX", "NormalY", "NormalZ"]), NORMALS, 1e-7)


def test_ply_has_8_bits(clouds, tmp_path):
    for path in conversions(clouds, tmp_path, "ply"):
        out = plyfile.PlyData.read(path)["vertex"]
        assert_array_equal(stacked(out, RGB), COLORS, path.name, strict=True)
        assert_allclose(stacked(out, ["nx", "ny", "nz"]), NORMALS, 1e-7)


def test_pcd_has_floats_and_a_packed_rgb(clouds, tmp_path):
    for path in conversions(clouds, tmp_path, "pcd"):
        out = pypcd4.PointCloud.from_path(path).pc_data
        assert_array_equal(out["rgb"].copy().view("<u4"), PACKED, path.name)
        assert_array_equal(stacked(out, "xyz"), np.float32(POINTS), strict=True)
        assert_array_equal(stacked(out, ["normal_x", "normal_y", "normal_z"]), NORMALS, strict=True)


def test_text_has_8_bits(clouds, tmp_path):
    for path in conversions(clouds, tmp_path, "tsv"):
        out = np.genfromtxt(path, names=True, delimiter="\t")
        assert_array_equal(stacked(out, RGB), COLORS, path.name)
        assert_allclose(stacked(out, ["nx", "ny", "nz"]), NORMALS, 1e-7)


def test_pts_has_a_count_and_seven_columns(clouds, tmp_path):
    for path in conversions(clouds, tmp_path, "pts"):
        count, *rows = path.read_text().splitlines()
        assert count == "3"
        assert_allclose(np.loadtxt(rows), np.column_stack([POINTS, np.zeros(3), COLORS]))


def test_open3d_reads_the_same_cloud_in_every_format(clouds, tmp_path):
    paths = [p for e in ("ply", "pcd", "pts", "xyz") for p in conversions(clouds, tmp_path, e)]

    found = through_open3d(tmp_path)

    for path in paths:
        assert_allclose(found[f"{path.name}:points"], POINTS, 1e-7, err_msg=path.name)
        if path.suffix != ".xyz":
            assert_allclose(found[f"{path.name}:colors"] * 255, COLORS, 1e-7, err_msg=path.name)
        if path.suffix in (".ply", ".pcd"):
            assert_allclose(found[f"{path.name}:normals"], NORMALS, 1e-7, err_msg=path.name)


@pytest.mark.parametrize("extension", ["las", "laz", "ply", "pcd", "csv", "txt", "pts"])
def test_pdal_reads_the_same_cloud_in_every_format(clouds, tmp_path, extension):
    source = "rgba.pcd" if extension.startswith("la") else "16 bits.las"
    cloud = replace(clouds[source], crs="EPSG:2994+6360")
    (path,) = conversions({source: cloud}, tmp_path, extension)

    found = through_pdal(path)

    assert_allclose(found.points, POINTS, 1e-7)
    if extension != "pcd":  # PDAL does not unpack a colour.
        depth = np.uint16(257 if extension.startswith("la") else 1)
        assert_array_equal(stacked(found.attributes, ["Red", "Green", "Blue"]), COLORS * depth)
    if extension not in ("pcd", "pts"):
        assert_allclose(stacked(found.attributes, ["NormalX", "NormalY", "NormalZ"]), NORMALS, 1e-7)
    if extension.startswith("la"):
        wkt = json.loads(pdal("info", "--metadata", path))["metadata"]["srs"]["compoundwkt"]
        assert [crs.to_epsg() for crs in pyproj.CRS(wkt).sub_crs_list] == [2994, 6360]


@pytest.mark.parametrize("extension", ["csv", "ply"])
def test_what_pdal_exports_goes_back_into_the_standard_fields(tmp_path, rng, extension):
    before = laspy.create(point_format=8)
    before.x, before.y, before.z = POINTS.T
    for field in before.point_format.dimensions[3:]:
        before[field.name] = rng.integers(1, 2 ** min(field.num_bits, 14), 3)
    before.write(tmp_path / "a.las")
    options = ["--writers.ply.precision=9"] if extension == "ply" else []
    pdal("translate", tmp_path / "a.las", tmp_path / f"b.{extension}", *options)

    nf.io.write(tmp_path / "c.las", nf.io.read(tmp_path / f"b.{extension}"))

    after = laspy.read(tmp_path / "c.las")
    assert after.point_format == before.point_format
    for field in before.point_format.dimensions[3:]:
        assert_array_equal(after[field.name], before[field.name], field.name)


@pytest.mark.parametrize(
    "header",
    [
        "X,Y,Z,ReturnNumber,NumberOfReturns,GpsTime,ScanAngleRank,PointSourceId",
        "//X,Y,Z,Return Number,Number Of Returns,Gps Time,Scan Angle,Point Source ID",
    ],
)
def test_other_programs_names_are_standard_fields(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n1,2,3,2,3,245380.75,-9,7326\n")

    nf.io.write(tmp_path / "a.las", nf.io.read(tmp_path / "a.csv"))

    out = laspy.read(tmp_path / "a.las")
    assert not list(out.point_format.extra_dimensions)
    names = "return_number", "number_of_returns", "gps_time", "scan_angle", "point_source_id"
    assert stacked(out, names).tolist() == [[2, 3, 245380.75, -1500, 7326]]


def test_a_value_that_its_standard_field_cannot_hold_gets_another_name(tmp_path):
    nf.io.write(tmp_path / "a.las", POINTS, {"ReturnNumber": [1, 2, 99]})

    assert laspy.read(tmp_path / "a.las")["ReturnNumber_2"].tolist() == [1, 2, 99]


def test_a_dark_part_keeps_the_depth_of_its_file(tmp_path):
    las(tmp_path / "a.las", np.array([[200, 100, 0], [9, 9, 9], [65535, 0, 0]]))
    parts = (
        nf.io.read(tmp_path / "a.las").select(slice(1)),
        *nf.io.read_chunks(tmp_path / "a.las", 1),
    )

    reds = []
    for part in parts:
        nf.io.write(tmp_path / "part.ply", part)
        reds += plyfile.PlyData.read(tmp_path / "part.ply")["vertex"]["red"].tolist()

    assert reds == [0, 0, 0, 255]


@pytest.mark.parametrize("source", SOURCES)
def test_within_a_format_nothing_is_converted(clouds, tmp_path, source):
    nf.io.write(tmp_path / source, clouds[source])

    back = nf.io.read(tmp_path / source)
    assert back.points.tobytes() == clouds[source].points.tobytes()
    assert {n: v.tobytes() for n, v in back.attributes.items()} == {
        n: v.tobytes() for n, v in clouds[source].attributes.items()
    }


def test_a_new_color_replaces_the_old_one_and_finds_a_place(clouds, tmp_path):
    nf.io.write(tmp_path / "plain.las", POINTS)

    nf.io.write(tmp_path / "a.las", nf.io.read(tmp_path / "plain.las"), {"color": COLORS})
    nf.io.write(tmp_path / "a.pcd", clouds["rgba.pcd"], {"color": COLORS[::-1] / 255})

    assert laspy.read(tmp_path / "a.las").point_format == laspy.PointFormat(7)
    assert laspy.read(tmp_path / "a.las").red.tolist() == [65535, 257, 144 * 257]
    out = nf.io.read(tmp_path / "a.pcd").attributes
    assert ("rgba" in out, out["rgb"].view("u4").tolist()) == (False, PACKED[::-1].tolist())


def test_npy_keeps_colors_at_any_depth_but_not_packed(clouds, tmp_path):
    nf.io.write(tmp_path / "a.npy", POINTS, {"color": COLORS / 256})
    nf.io.write(tmp_path / "b.npy", clouds["rgb.pcd"])

    assert_array_equal(np.load(tmp_path / "a.npy")["color"], COLORS / 256)
    assert_array_equal(stacked(np.load(tmp_path / "b.npy"), RGB), COLORS)


def test_values_that_are_no_colors_stay_as_they_are(tmp_path):
    nf.io.write(tmp_path / "a.ply", POINTS, dict(zip(RGB, -POINTS.T, strict=True)))

    out = nf.io.read(tmp_path / "a.ply").attributes
    assert_array_equal(stacked(out, [f"scalar_{name}" for name in RGB]), -POINTS)


@pytest.mark.parametrize(
    ("points", "size"),
    [
        ([[0.5, 1.25, 2]], 4),
        ([[0.1, 0.2, 0.3]], 4),
        (POINTS + 5_403_500, 8),
        (POINTS / 1e4 + 45, 8),
    ],
)
def test_pcd_has_doubles_only_for_points_that_need_them(tmp_path, points, size):
    nf.io.write(tmp_path / "a.pcd", points)

    assert f"SIZE {size} {size} {size}\n".encode() in (tmp_path / "a.pcd").read_bytes()


def test_real_packed_colors(shared, tmp_path):
    source = shared / "data" / "files" / "table_scene_mug_stereo_textured.pcd"
    packed = pypcd4.PointCloud.from_path(source).pc_data["rgb"][::50].copy().view("u4")

    nf.io.write(tmp_path / "a.csv", nf.io.read(source).select(slice(None, None, 50)))

    out = nf.io.read(tmp_path / "a.csv").attributes
    assert_array_equal(stacked(out, RGB), packed[:, None] >> [16, 8, 0] & 255)
