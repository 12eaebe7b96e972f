"""Writing, converting, and reading in chunks."""

import errno
import resource
import tracemalloc
from dataclasses import replace

import laspy
import numpy as np
import plyfile
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pypcd4 import pypcd4

import nearfield as nf

EXTENSIONS = ["las", "laz", "ply", "pcd", "npy", "xyz", "txt", "asc", "csv", "tsv"]
every_format = pytest.mark.parametrize("extension", [*EXTENSIONS, "pts"])
with_any_attributes = pytest.mark.parametrize("extension", EXTENSIONS)


def survey(size):
    return np.random.default_rng(size).integers(0, 10**5, (size, 3)) / 1000 + [512e3, 5403e3, 300]


def plain_names(cloud):
    return {name.removeprefix("scalar_"): values for name, values in cloud.attributes.items()}


@with_any_attributes
@pytest.mark.parametrize("size", [0, 1, 257])
def test_what_is_written_comes_back_whole_and_in_chunks(tmp_path, rng, extension, size):
    path = tmp_path / f"cloud.{extension.upper() if size == 1 else extension}"
    attributes = {
        "intensity": rng.integers(0, 2**16, size, np.uint16),
        "height": np.where(np.arange(size) == 5, np.nan, rng.random(size)),
        "label": rng.integers(-(2**40), 2**40, size),
        "is_ground": rng.random(size) < 0.5,
    }

    nf.io.write(path, survey(size), attributes)

    cloud = nf.io.read(path)
    assert_allclose(cloud.points, survey(size), rtol=0, atol=1e-8)
    for name, values in attributes.items():
        assert_array_equal(plain_names(cloud)[name], values)
    chunks = list(nf.io.read_chunks(path, 100))
    assert all(len(chunk.points) <= 100 for chunk in chunks)
    assert_array_equal(np.concatenate([chunk.points for chunk in chunks]), cloud.points)
    for name, values in cloud.attributes.items():
        assert_array_equal(
            np.concatenate([c.attributes[name] for c in chunks]), values, strict=True
        )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", ["las", "ply", "pcd", "npy", "xyz"])
def test_chunks_take_little_memory(tmp_path, extension):
    path = tmp_path / f"cloud.{extension}"
    nf.io.write(path, survey(60_000))

    tracemalloc.start()
    try:
        assert sum(len(chunk.points) for chunk in nf.io.read_chunks(path, 1000)) == 60_000
        assert tracemalloc.get_traced_memory()[1] < survey(0).itemsize * 3 * 60_000
    finally:
        tracemalloc.stop()


def test_reading_joins_its_chunks(tmp_path, monkeypatch):
    words = np.array([f"a rather long name, number {i}" for i in range(50)])
    nf.io.write(tmp_path / "a.csv", survey(50), {"name": words})
    monkeypatch.setattr("nearfield.io._read.CHUNK_SIZE", 7)

    cloud = nf.io.read(tmp_path / "a.csv")

    assert_array_equal(cloud.points, survey(50))
    assert cloud.attributes["name"].tolist() == words.tolist()


def test_ply_is_as_cloudcompare_expects_it(tmp_path):
    normal, one = np.float32([[0, 0.6, 0.8]]), np.ones(1, np.uint8)

    nf.io.write(
        tmp_path / "a.ply", np.float32([[1, 2, 3]]), {"normal": normal, "Red": one, "n": one}
    )

    vertex = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"].data
    assert vertex.dtype.names == ("x", "y", "z", "nx", "ny", "nz", "red", "scalar_n")
    assert (vertex.dtype["x"], vertex["nz"]) == (np.float64, normal[0, 2])


def test_names_stay_within_a_format_and_follow_a_conversion(tmp_path):
    names = ["x", "y", "z", "nx", "ny", "nz", "label", "scalar_Intensity"]
    records = np.array([tuple(range(8))], [(name, "f4") for name in names])
    plyfile.PlyData([plyfile.PlyElement.describe(records, "vertex")]).write(tmp_path / "a.ply")
    cloud = nf.io.read(tmp_path / "a.ply")

    for extension in ("ply", "las", "pcd"):
        nf.io.write(tmp_path / f"b.{extension}", cloud)

    assert list(cloud.attributes) == list(nf.io.read(tmp_path / "b.ply").attributes) == names[3:]
    las = laspy.read(tmp_path / "b.las")
    assert list(las.point_format.extra_dimension_names) == [
        "NormalX",
        "NormalY",
        "NormalZ",
        "label",
    ]
    assert las.intensity == [7]
    pcd = pypcd4.PointCloud.from_path(tmp_path / "b.pcd")
    assert pcd.fields[3:] == ("normal_x", "normal_y", "normal_z", "label", "Intensity")


@pytest.mark.parametrize("extension", ["laz", "ply", "pcd", "npy", "csv"])
def test_new_results_replace_old_ones(tmp_path, extension):
    first, second = tmp_path / f"a.{extension}", tmp_path / f"b.{extension}"
    old = {"normal": np.zeros((4, 3)), "eigenvalues": np.zeros((4, 3)), "planarity": np.zeros(4)}
    nf.io.write(first, survey(4), old)

    nf.io.write(second, nf.io.read(first), {name: values + 7 for name, values in old.items()})

    before, after = nf.io.read(first).attributes, nf.io.read(second).attributes
    assert sorted(after) == sorted(before)
    assert sum(np.count_nonzero(values == 7) for values in after.values()) == 4 * 7


@with_any_attributes
def test_no_name_corrupts_a_header(tmp_path, extension):
    names = ["a b", "a\nb", "end_header\n", "DATA ascii\r", "", "_", "x", "X", "Höhe", "n" * 300]
    names += ['q"', "a,b;c", "(m)", "#", "7", "\0"]
    path = tmp_path / f"cloud.{extension}"

    nf.io.write(path, survey(2), {name: np.full(2, 100.0 + i) for i, name in enumerate(names)})

    cloud = nf.io.read(path)
    assert_allclose(cloud.points, survey(2), rtol=0, atol=1e-8)
    found = [values[0] for values in cloud.attributes.values() if values[0] >= 100]
    assert found == [100 + i for i in range(len(names))]


@every_format
def test_the_origin_goes_back_in(tmp_path, extension):
    nf.io.write(tmp_path / "a.npy", survey(20))
    moved = nf.io.read(tmp_path / "a.npy", dtype=np.float32)

    nf.io.write(tmp_path / f"b.{extension}", moved)

    assert moved.origin.all()
    assert_allclose(nf.io.read(tmp_path / f"b.{extension}").points, survey(20), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["1_4_w_evlr.laz", "autzen_trim.laz", "simple.las"])
def test_las_keeps_its_records_crs_scale_and_offset(tmp_path, shared, name):
    source = shared / "data" / "files" / name
    cloud = nf.io.read(source)
    added = np.arange(len(cloud.points), dtype=np.float32)

    nf.io.write(tmp_path / "out.laz", cloud, {"added": added})

    before, after = laspy.read(source), laspy.read(tmp_path / "out.laz")
    for field in before.points.array.dtype.names:
        assert_array_equal(after.points.array[field], before.points.array[field], strict=True)
    assert_array_equal(after["added"], added, strict=True)
    assert_array_equal(after.header.scales, before.header.scales)
    assert_array_equal(after.header.offsets, before.header.offsets)
    assert after.header.global_encoding.wkt == before.header.global_encoding.wkt
    written = (tmp_path / "out.laz").read_bytes()
    for record in [*before.vlrs, *(before.evlrs or ())]:
        data = record.record_data_bytes()
        if record.record_id == 34735:  # The GeoTIFF keys: as many as the file says, and no padding.
            start = source.read_bytes().index(data[8:]) - 8
            data = source.read_bytes()[start : start + len(data) - 8]
        assert data in written


def test_las_keeps_scaled_and_array_dimensions(tmp_path):
    las = laspy.create(point_format=6)
    las.add_extra_dims(
        [
            laspy.ExtraBytesParams("echo width", "i2", scales=[0.1], offsets=[5.0]),
            laspy.ExtraBytesParams("triple", "3u1"),
        ]
    )
    las.x, las.y, las.z = np.eye(3)
    las["echo width"], las["triple"] = [5.1, 6.7, -3.3], np.eye(3, dtype="u1")
    las.write(tmp_path / "a.las")

    nf.io.write(tmp_path / "b.las", nf.io.read(tmp_path / "a.las"))

    assert_array_equal(laspy.read(tmp_path / "b.las").points.array, las.points.array, strict=True)


def test_every_real_file_survives_a_conversion(tmp_path, shared):
    for source in sorted((shared / "data" / "files").iterdir()):
        cloud = nf.io.read(source).select(slice(None, None, 97))
        cloud = cloud.select(np.isfinite(cloud.points).all(axis=1))
        for extension in ("laz", "ply", "pcd", "npy", "csv"):
            nf.io.write(tmp_path / f"out.{extension}", cloud)
            back = nf.io.read(tmp_path / f"out.{extension}")
            # LAS has a grid, and text the shortest digits that give the same float32.
            assert_allclose(back.points, cloud.points, 1e-7, 1e-8, err_msg=source.name)
            assert len(back.attributes) + 2 * ("rgb" in back.attributes) >= len(cloud.attributes)


@pytest.mark.parametrize(
    ("name", "points", "attributes", "cause"),
    [
        ("a.obj", survey(2), {}, "the extension must be"),
        ("a.ply", np.zeros((2, 2)), {}, r"shape \(N, 3\)"),
        ("a.ply", survey(2), {"a": np.zeros(3)}, r"'a' must have shape \(2,\)"),
        ("a.ply", survey(2), {"a": np.zeros(2, complex)}, "real numbers or text"),
        ("a.ply", survey(2), {"a": np.full(2, 2**60)}, "beyond 2\\^53"),
        ("a.ply", survey(2), {"a": np.zeros((2, 1022))}, "more than the limit of 1,024"),
        ("a.las", survey(2), {"a": np.zeros((2, 342))}, "more than the limit of 341"),
        ("a.las", survey(2), {"a": ["oak", "elm"]}, "holds text"),
        ("a.laz", [[0, 0, np.nan]], {}, "not finite, and the cloud has 1;"),
        ("a.csv", survey(2), {"a": ["oak", "e\nlm"]}, "line break"),
        ("a.las", [[0, 0, 0.001], [1e12, 0, 0], [0.5, 0, 0]], {}, "only store in steps of 1000"),
        ("a.pts", survey(2), {"distance": np.zeros(2)}, "cannot store distance"),
        ("a.COPC.laz", survey(2), {}, "COPC has an order and an index"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, points, attributes, cause):
    (tmp_path / name).write_text("old")

    with pytest.raises(ValueError, match=cause):
        nf.io.write(tmp_path / name, points, attributes)

    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_points_beyond_the_las_grid_are_refused(tmp_path):
    nf.io.write(tmp_path / "a.las", survey(5))
    cloud = nf.io.read(tmp_path / "a.las")

    with pytest.raises(ValueError, match="beyond the reach of the header's scales"):
        nf.io.write(tmp_path / "b.las", replace(cloud, points=cloud.points * 100))


@every_format
def test_a_full_disk_names_the_file_and_leaves_nothing(tmp_path, extension):
    path = tmp_path / f"cloud.{extension}"
    nf.io.write(path, survey(0))
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match=path.name) as caught:
            nf.io.write(path, survey(3000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert caught.value.errno == errno.EFBIG
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_the_source_is_never_overwritten(tmp_path):
    nf.io.write(tmp_path / "a.ply", survey(5))
    (tmp_path / "link.ply").symlink_to("a.ply")

    with pytest.raises(ValueError, match="never overwritten"):
        nf.io.write(tmp_path / "a.ply", nf.io.read(tmp_path / "link.ply").select(slice(1)))

    assert len(nf.io.read(tmp_path / "a.ply").points) == 5


def test_npy_matrices_and_wrong_arrays(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.asfortranarray(np.arange(8, dtype=">f4").reshape(2, 4)))
    cloud = nf.io.read(path)
    assert_array_equal(cloud.points, np.float32([[0, 1, 2], [4, 5, 6]]), strict=True)
    assert_array_equal(cloud.attributes["column4"], [3, 7])

    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"a\.npy: cut short"):
        nf.io.read(path)
    for array in (np.zeros((5, 2)), np.zeros(3), np.array([{}]), np.zeros((2, 3), complex)):
        np.save(path, array)
        with pytest.raises(ValueError, match=r"a\.npy: .*numbers"):
            nf.io.read(path)
