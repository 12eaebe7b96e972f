"""A file is read whole or refused, and a rewrite in its format keeps all of it."""

import struct
from dataclasses import replace

import laspy
import numpy as np
import plyfile
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList
from numpy.testing import assert_array_equal
from readers import through_open3d

import nearfield as nf
from nearfield.io import _laz_threads

XYZ = "property float x\nproperty float y\nproperty float z\n"


def las_of(count, point_format=3):
    data = laspy.create(point_format=point_format)
    data.x, data.y, data.z = np.random.default_rng(0).random((3, count)) * 100
    return data


def with_count(path, count):
    data = bytearray(path.read_bytes())
    struct.pack_into(*(("<Q", data, 247) if data[25] >= 4 else ("<I", data, 107)), count)
    data[111:131] = bytes(20)  # The counts by return give no hint.
    path.write_bytes(data)


@pytest.mark.parametrize("extension", ["las", "laz"])
@pytest.mark.parametrize("point_format", [3, 6])
@pytest.mark.parametrize("count", [0, 1, 500, 1064])
def test_a_las_count_that_is_too_low(tmp_path, extension, point_format, count):
    las_of(1065, point_format).write(path := tmp_path / f"a.{extension}")
    with_count(path, count)

    with pytest.raises(ValueError, match=f"promises {count:,} points, but more follow"):
        list(nf.io.read_chunks(path, 300))


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize("size", [50_001, 50_100, 100_000])
def test_a_laz_count_in_a_later_chunk(tmp_path, monkeypatch, threads, size):
    monkeypatch.setattr(_laz_threads, "are_allowed", lambda: threads)
    data = las_of(size, 0)
    data.write(path := tmp_path / "a.laz")
    assert_array_equal(nf.io.read(path).points, data.xyz)

    for count in (50_000, size - 1):
        with_count(path, count)
        with pytest.raises(ValueError, match="but more follow"):
            nf.io.read(path)


@pytest.mark.parametrize("point_format", [0, 3, 6])
@pytest.mark.parametrize("size", [0, 1, 2, 3000])
def test_a_laz_of_equal_points_is_not_taken_for_damaged(tmp_path, point_format, size):
    data = laspy.create(point_format=point_format)
    data.x = np.ones(size)
    data.write(tmp_path / "a.laz")

    assert len(nf.io.read(tmp_path / "a.laz").points) == size


def mesh(path, *, text=False, order="<", faces_first=False, corners=(3, 3)):
    vertices = np.rec.fromarrays(np.float32(np.arange(1, 13).reshape(3, 4)), names="x,y,z")
    faces = np.empty(2, [("vertex_indices", object), ("red", "u1")])
    for i, count in enumerate(corners):
        faces[i] = np.roll(np.arange(4, dtype="i4"), i)[:count], 200 + i
    elements = [plyfile.PlyElement.describe(*e) for e in [(vertices, "vertex"), (faces, "face")]]
    elements = elements[::-1] if faces_first else elements
    plyfile.PlyData(elements, text, order, ["TextureFile wall.png"]).write(path)
    return path


def faces_of(path):
    data = plyfile.PlyData.read(path)
    return "face" in data and [(list(face[0]), face[1]) for face in data["face"]]


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.npy", "mesh.ply", "text mesh.ply"])
@pytest.mark.parametrize("count", [0, 3])
def test_other_counts_that_are_too_low(tmp_path, name, count):
    path = tmp_path / name
    if "mesh" in name:
        mesh(path, text="text" in name)
    else:
        nf.io.write(path, np.arange(12).reshape(4, 3))
    data = path.read_bytes()
    for form in (b"vertex %d", b"WIDTH %d", b"POINTS %d", b"(%d, 3)"):
        data = data.replace(form % 4, form % count)
    path.write_bytes(data)

    with pytest.raises(ValueError, match="the header promises"):
        nf.io.read(path)


def test_padding_is_no_points(tmp_path):
    nf.io.write(path := tmp_path / "a.pcd", np.ones((4, 3)))
    path.write_bytes(path.read_bytes() + bytes(4000))

    assert len(nf.io.read(path).points) == 4


@pytest.mark.parametrize(("text", "order"), [(True, "="), (False, "<"), (False, ">")])
@pytest.mark.parametrize("faces_first", [False, True])
@pytest.mark.parametrize("corners", [(3, 3), (4, 3)])
def test_a_mesh_keeps_its_faces_while_it_has_all_its_points(
    tmp_path, text, order, faces_first, corners
):
    source = mesh(
        tmp_path / "a.ply", text=text, order=order, faces_first=faces_first, corners=corners
    )
    cloud, faces = nf.io.read(source), faces_of(source)
    source.unlink()

    for rows, expected in [(np.ones(4, bool), faces), (slice(3), False), ([3, 2, 1, 0], False)]:
        nf.io.write(tmp_path / "b.ply", cloud.select(rows), {"a": cloud.points[rows, 0]})
        assert faces_of(tmp_path / "b.ply") == expected
        assert plyfile.PlyData.read(tmp_path / "b.ply").comments == ["TextureFile wall.png"]


def test_open3d_reads_a_rewritten_mesh_with_a_long_crs(tmp_path):
    cloud = nf.io.read(mesh(tmp_path / "a.ply", text=True))
    wkt = pyproj.CRS(32632).to_wkt()
    for name in ("b.ply", "b.pcd"):
        nf.io.write(tmp_path / name, replace(cloud, crs=wkt))

    found = through_open3d(tmp_path)

    assert found["b.ply:triangles"].tolist() == [[0, 1, 2], [3, 0, 1]]
    assert_array_equal(found["b.pcd:points"], cloud.points)


def test_a_pcd_keeps_its_rows_and_viewpoint(tmp_path):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 3\nHEIGHT 2\nVIEWPOINT 1 2 3.5 0 1 0 0\n"
    (tmp_path / "a.pcd").write_text(f"# by hand\n{header}DATA ascii\n" + "1 2 nan\n" * 6)
    cloud = nf.io.read(tmp_path / "a.pcd")

    for rows, shape in [(slice(None), "WIDTH 3\nHEIGHT 2"), (slice(4), "WIDTH 4\nHEIGHT 1")]:
        nf.io.write(tmp_path / "b.pcd", cloud.select(rows))
        written = (tmp_path / "b.pcd").read_bytes()
        assert written.startswith(b"# by hand\n")
        assert f"{shape}\nVIEWPOINT 1.0 2.0 3.5 0.0 1.0 0.0 0.0\n".encode() in written


@pytest.mark.parametrize(("version", "extension"), [("1.3", "las"), ("1.4", "las"), ("1.4", "laz")])
@pytest.mark.parametrize("added", [{}, {"a": np.arange(5)}])
def test_las_keeps_its_waveforms(tmp_path, version, extension, added):
    source, out = tmp_path / "a.las", tmp_path / f"b.{extension}"
    data = laspy.convert(las_of(5, 4), file_version=version)
    data.header.global_encoding.waveform_data_packets_internal = True
    data.write(source)
    record = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, 256) + bytes(range(256))
    whole = bytearray(source.read_bytes())
    struct.pack_into("<Q", whole, 227, len(whole))
    if version == "1.4":
        struct.pack_into("<QI", whole, 235, len(whole), 1)
    source.write_bytes(whole + record)

    nf.io.write(out, nf.io.read(source), added)

    header = laspy.read(out).header
    assert header.global_encoding.waveform_data_packets_internal
    assert out.read_bytes()[header.start_of_waveform_data_packet_record :] == record
    assert_array_equal(nf.io.read(out).points, data.xyz)


@pytest.mark.parametrize("extension", ["las", "laz"])
@pytest.mark.parametrize("place", ["second record", "extended record", "both twice"])
def test_extra_dimensions_in_several_records(tmp_path, extension, place):
    data = las_of(3, 6)
    scaled = laspy.ExtraBytesParams("width", "i2", scales=[0.5], offsets=[0.0])
    data.add_extra_dims([laspy.ExtraBytesParams("height", "f4"), scaled])
    data.height, data.width = np.array([1, 2, 3]), np.array([4, 5.5, 6])
    (record,) = data.header.vlrs.extract("ExtraBytesVlr")
    first, second = (laspy.VLR("LASF_Spec", 4, "", bytes(s)) for s in record.extra_bytes_structs)
    data.header.vlrs.append(first)
    if place == "extended record":
        data.evlrs = VLRList([second])
    else:
        data.header.vlrs.extend([second, first, second] if place == "both twice" else [second])
    data.write(tmp_path / f"a.{extension}")

    cloud = nf.io.read(tmp_path / f"a.{extension}")
    nf.io.write(tmp_path / "b.las", cloud)

    for found in (cloud.attributes, laspy.read(tmp_path / "b.las")):
        assert (list(found["height"]), list(found["width"])) == ([1, 2, 3], [4, 5.5, 6])
    assert "ExtraBytes" not in cloud.attributes


def test_an_extra_dimension_with_a_standard_name(tmp_path):
    nf.io.write(path := tmp_path / "a.las", np.eye(3), {"intensitx": [0.5, 1, 2]})
    path.write_bytes(path.read_bytes().replace(b"intensitx", b"intensity"))

    assert nf.io.read(path).attributes["intensity_2"].tolist() == [0.5, 1, 2]


HEADERS = {
    "a.ply": f"ply\nformat ascii 1.0\nelement vertex 1\n{XYZ}property uchar red\nend_header\n",
    "a.pcd": "FIELDS x y z red\nSIZE 4 4 4 1\nTYPE F F F U\nPOINTS 1\nDATA ascii\n",
}


@pytest.mark.parametrize("name", HEADERS)
def test_integers_that_are_printed_as_reals(tmp_path, name):
    path = tmp_path / name
    for cell in ("200.00", "200.", "2.000000e+02"):
        path.write_text(f"{HEADERS[name]}1 2 3 {cell}\n")
        assert_array_equal(nf.io.read(path).attributes["red"], np.uint8([200]), strict=True)
    for cell in ("200.5", "300.0", "-1", "nan"):
        path.write_text(f"{HEADERS[name]}1 2 3 {cell}\n")
        with pytest.raises(ValueError, match="red is uint8, but holds"):
            nf.io.read(path)


def test_faces_that_are_printed_as_reals(tmp_path):
    path = mesh(tmp_path / "a.ply", text=True)
    faces = faces_of(path)
    path.write_text(path.read_text().replace("3 0 1 2 200\n", "\n3.0 0.0 1.0 2.0 200.00\n"))

    nf.io.write(tmp_path / "b.ply", nf.io.read(path))

    assert faces_of(tmp_path / "b.ply") == faces


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize("size", [3000, 53_000])
def test_a_laz_count_that_misses_a_few_regular_points(tmp_path, monkeypatch, threads, size):
    monkeypatch.setattr(_laz_threads, "are_allowed", lambda: threads)
    data = laspy.create(point_format=0)
    data.x = np.arange(size)
    data.write(path := tmp_path / "a.laz")

    def with_counts(count, first_returns):
        contents = bytearray(path.read_bytes())
        struct.pack_into("<II", contents, 107, count, first_returns)
        path.write_bytes(contents)
        return path

    with pytest.raises(ValueError, match="but more follow"):
        nf.io.read(with_counts(size - 1, size))
    assert len(nf.io.read(with_counts(size, size + 5000)).points) == size


@pytest.mark.parametrize("size", [4, 8])
def test_a_pcd_in_text_keeps_the_type_of_its_coordinates(tmp_path, size):
    header = f"FIELDS x y z\nSIZE {size} {size} {size}\nTYPE F F F\nPOINTS 2\nDATA ascii\n"
    (path := tmp_path / "a.pcd").write_text(header + "0.1 0.2 0.3\n1.1 1.2 1.3\n")

    for cloud in (*nf.io.read_chunks(path), nf.io.read(path, origin=(1, 1, 1))):
        nf.io.write(tmp_path / "b.pcd", cloud)
        assert nf.io.read(tmp_path / "b.pcd").points.itemsize == size
