import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import plyfile
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray
from pypcd4 import pypcd4

import nearfield as nf

Array = NDArray[Any]

SMALL = np.array([[1.5, 2.25, -3], [4, 5, 6.5], [-7, 8.75, 9]], np.float32)
UTM = np.array([512700.001, 5403547.002, 300.003]) + SMALL
XYZ = "property float x\nproperty float y\nproperty float z\n"
FORMATS = ["las", "laz", "text.ply", "big.ply", "little.ply", "text.pcd", "raw.pcd", "lzf.pcd"]


def write(path: Path, points: Array) -> Path:
    """Writes with the format's own library, adding an `intensity` that counts the points."""
    records = np.rec.fromarrays(
        [*points.T, np.arange(len(points), dtype=np.uint16)],
        dtype=[*((axis, points.dtype) for axis in "xyz"), ("intensity", "u2")],
    )
    kind = path.name.lower().split(".")[-2]
    if path.suffix.lower() == ".ply":
        vertex = plyfile.PlyElement.describe(records, "vertex")
        order = ">" if kind == "big" else "<"
        plyfile.PlyData([vertex], text=kind == "text", byte_order=order).write(path)
    elif path.suffix.lower() == ".pcd":
        names = ["x", "y", "z", "intensity"]
        cloud = pypcd4.PointCloud.from_points(
            [records[name] for name in names], names, [records.dtype[name] for name in names]
        )
        encoding = {"text": "ascii", "raw": "binary", "lzf": "binary_compressed"}[kind]
        cloud.save(path, pypcd4.Encoding(encoding))
    else:
        las = laspy.create(point_format=3, file_version="1.2")
        las.header.scales = np.full(3, 0.001)
        las.header.offsets = points[0].round().astype(float) if len(points) else np.zeros(3)
        las.x, las.y, las.z = points.astype(float).T
        las.intensity = records.intensity
        las.write(path)
    return path


def ply(folder: Path, header: str, body: bytes, newline: str = "\n") -> Path:
    path = folder / "cloud.ply"
    path.write_bytes(f"ply\n{header}end_header\n".replace("\n", newline).encode() + body)
    return path


def pcd(folder: Path, body: bytes, **entries: str) -> Path:
    defaults = {"FIELDS": "x y z", "SIZE": "4 4 4", "TYPE": "F F F", "POINTS": "3"}
    encoding = entries.pop("DATA", "binary")
    header = "".join(f"{key} {value}\n" for key, value in (defaults | entries).items())
    path = folder / "cloud.pcd"
    path.write_bytes(f"# .PCD\n{header}DATA {encoding}\n".encode() + body)
    return path


def as_text(points: Array, separator: str = " ") -> bytes:
    return "".join(separator.join(f"{v:.3f}" for v in row) + "\n" for row in points).encode()


def compressed(data: bytes) -> bytes:
    """Valid LZF: every byte is a literal run of its own."""
    packed = b"".join(bytes([0, byte]) for byte in data)
    return struct.pack("<II", len(packed), len(data)) + packed


def patch(path: Path, offset: int, layout: str, value: int) -> None:
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, value)
    path.write_bytes(data)


@pytest.mark.parametrize("extension", [*FORMATS, "LAZ", "text.Ply", "raw.PCD"])
@pytest.mark.parametrize("size", [0, 1, 300])
def test_utm_points_and_attributes_come_back(tmp_path: Path, extension: str, size: int) -> None:
    points = np.tile(UTM, (100, 1))[:size]

    cloud = nf.io.read(str(write(tmp_path / f"cloud.{extension}", points)))

    assert cloud.points.dtype == np.float64
    assert_allclose(cloud.points, points, rtol=0, atol=1e-8)
    assert_array_equal(cloud.origin, [0, 0, 0])
    assert_array_equal(cloud.attributes["intensity"], np.arange(size, dtype="u2"), strict=True)
    assert not {"x", "X"} & set(cloud.attributes)
    for array in (cloud.points, *cloud.attributes.values()):
        assert array.flags.c_contiguous
        assert array.flags.writeable


@pytest.mark.parametrize("extension", FORMATS[2:])
def test_float32_files_stay_float32_and_keep_nan_rows(tmp_path: Path, extension: str) -> None:
    points = np.tile(SMALL, (100, 1))
    points[1] = np.nan

    cloud = nf.io.read(write(tmp_path / f"cloud.{extension}", points))

    assert_array_equal(cloud.points, points, strict=True)


@pytest.mark.parametrize(
    "points",
    [UTM, np.vstack([UTM, [0, 0, 0]]), np.array([45.001, 7.002, 0]) + SMALL.round() / 1000],
    ids=["utm", "utm with a lost return", "degrees"],
)
def test_text_declared_float_keeps_its_digits(tmp_path: Path, points: Array) -> None:
    header = f"format ascii 1.0\nelement vertex {len(points)}\n{XYZ}"
    for path in (
        ply(tmp_path, header, as_text(points)),
        pcd(tmp_path, as_text(points), DATA="ascii", POINTS=str(len(points))),
    ):
        assert_allclose(nf.io.read(path).points, points, rtol=0, atol=1e-8)


@pytest.mark.parametrize("dtype", [None, np.float32, "float64"])
def test_origin_is_subtracted_before_narrowing(tmp_path: Path, dtype: Any) -> None:
    origin = (512700, 5403500, 0)

    cloud = nf.io.read(write(tmp_path / "a.big.ply", UTM), origin=origin, dtype=dtype)

    assert_array_equal(cloud.points, (UTM - origin).astype(dtype), strict=True)
    assert_array_equal(cloud.origin, origin)


def test_float32_moves_only_what_it_would_damage(tmp_path: Path) -> None:
    far = nf.io.read(write(tmp_path / "far.las", UTM), dtype=np.float32)
    near = nf.io.read(write(tmp_path / "near.las", SMALL + 0.001), dtype=np.float32)

    assert far.points.dtype == near.points.dtype == np.float32
    assert_allclose(far.points + far.origin, UTM, rtol=0, atol=1e-5)
    assert_array_equal(near.origin, [0, 0, 0])


@pytest.mark.parametrize(
    "option", [{"origin": (1, 2)}, {"origin": "min"}, {"origin": (0, 0, np.nan)}, {"dtype": "i4"}]
)
def test_bad_options_are_named(tmp_path: Path, option: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=f"io.read: {next(iter(option))} must be"):
        nf.io.read(write(tmp_path / "cloud.las", UTM), **option)


def test_ply_with_cr_lf_header_whose_data_starts_with_a_line_feed(tmp_path: Path) -> None:
    body = b"\n" + SMALL.tobytes()[1:]
    header = f"format binary_little_endian 1.0\ncomment C:\\Zürich\nelement vertex 3\n{XYZ}"

    cloud = nf.io.read(ply(tmp_path, header, body, newline="\r\n"))

    assert cloud.points.tobytes() == body


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("faces_first", [False, True])
@pytest.mark.parametrize("vertex_list", [False, True])
def test_ply_meshes(tmp_path: Path, text: bool, faces_first: bool, vertex_list: bool) -> None:
    extra = ("views", "i4", (2,)) if vertex_list else ("views", "i4")
    vertices = np.ones(3, [("z", "f8"), extra, ("y", "f8"), ("x", "f8")])
    vertices["x"], vertices["y"], vertices["z"] = UTM.T
    faces = np.array([([0, 1, 2],)] * 2, [("vertex_indices", "i4", (3,))])
    elements = [plyfile.PlyElement.describe(*e) for e in [(vertices, "vertex"), (faces, "face")]]
    plyfile.PlyData(elements[::-1] if faces_first else elements, text).write(tmp_path / "mesh.ply")

    cloud = nf.io.read(tmp_path / "mesh.ply")

    assert_array_equal(cloud.points, UTM)
    assert_array_equal(list(cloud.attributes["views"]), vertices["views"])


def test_text_with_a_bom_tabs_and_empty_lines(tmp_path: Path) -> None:
    body = b"\n" + as_text(SMALL, " \t").replace(b"\n", b" \r\n\r\n")
    for path in (
        ply(tmp_path, f"format ascii 1.0\nelement vertex 3\n{XYZ}", body),
        pcd(tmp_path, body, DATA="ascii"),
    ):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
        assert_array_equal(nf.io.read(path).points, SMALL, strict=True)


def test_pcd_with_lower_case_types(tmp_path: Path) -> None:
    assert_array_equal(nf.io.read(pcd(tmp_path, SMALL.tobytes(), TYPE="f f f")).points, SMALL)


@pytest.mark.parametrize("encoding", ["binary", "binary_compressed"])
def test_pcd_fields_take_size_times_count_bytes(tmp_path: Path, encoding: str) -> None:
    normals = np.arange(9, dtype=np.int16).reshape(3, 3)
    x, y, z = SMALL.T
    fields = [x, np.full((3, 3), 255, "u1"), y, z, np.full((3, 2), 7, "f4"), normals]
    if encoding == "binary":
        body = b"".join(field[i].tobytes() for i in range(3) for field in fields)
    else:
        body = compressed(b"".join(field.tobytes() for field in fields))
    layout = {
        "FIELDS": "x _ y _ z _ normal",
        "SIZE": "4 1 4 4 4 4 2",
        "TYPE": "F U F U F F I",
        "COUNT": "1 3 1 0 1 2 3",
    }

    cloud = nf.io.read(pcd(tmp_path, body, DATA=encoding, **layout))

    assert_array_equal(cloud.points, SMALL)
    assert list(cloud.attributes) == ["normal"]
    assert_array_equal(cloud.attributes["normal"], normals)


def test_las_records_longer_than_their_format(tmp_path: Path) -> None:
    path = write(tmp_path / "cloud.las", UTM)
    data, size = path.read_bytes(), laspy.PointFormat(3).size
    records = np.frombuffer(data[-3 * size :], np.uint8).reshape(3, size)
    path.write_bytes(data[: -3 * size] + np.pad(records, ((0, 0), (0, 5))).tobytes())
    patch(path, 105, "<H", size + 5)

    assert_allclose(nf.io.read(path).points, UTM, rtol=0, atol=1e-8)


def test_las_extended_records_are_not_read_as_points(tmp_path: Path) -> None:
    las = laspy.convert(laspy.read(write(tmp_path / "a.las", UTM)), file_version="1.4")
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("test", 1, "", bytes(1000))])
    las.write(tmp_path / "b.las")
    assert len(nf.io.read(tmp_path / "b.las").points) == 3

    patch(tmp_path / "b.las", 247, "<Q", 4)

    with pytest.raises(ValueError, match="promises 4 points, but the file holds at most 3"):
        nf.io.read(tmp_path / "b.las")


@pytest.mark.parametrize("extension", ["las", "laz"])
@pytest.mark.parametrize(
    ("offset", "value"),
    [(96, 2**32 - 1), (100, 2**32 - 1), (107, 31)],
    ids=["offset of the points", "number of VLRs", "one point too many"],
)
def test_damaged_las_headers(
    tmp_path: Path, rng: np.random.Generator, extension: str, offset: int, value: int
) -> None:
    path = write(tmp_path / f"cloud.{extension}", rng.random((30, 3)))
    patch(path, offset, "<I", value)

    with pytest.raises(ValueError, match="cut short or damaged"):
        nf.io.read(path)


@pytest.mark.parametrize("point_format", [6, 7, 8, 9, 10])
def test_a_huge_last_layer_of_a_laz_chunk_is_refused(tmp_path: Path, point_format: int) -> None:
    path = tmp_path / "cloud.laz"
    laspy.convert(laspy.read(write(path, UTM)), point_format_id=point_format).write(path)
    header = nf.io.read(path).las_header
    sizes = header.offset_to_point_data + 8 + header.point_format.size + 4
    patch(path, sizes + 4 * {6: 8, 7: 9, 8: 10, 9: 9, 10: 11}[point_format], "<I", 2**32 - 1)

    with pytest.raises(ValueError, match="layers exceed their chunk"):
        nf.io.read(path)


def test_an_extra_dimension_of_no_bytes_is_refused(tmp_path: Path) -> None:
    path = tmp_path / "cloud.las"
    nf.io.write(path, SMALL, {"height": SMALL[:, 2]})
    patch(path, path.read_bytes().index(b"height") - 2, "<H", 0)  # Its type and its options.

    with pytest.raises(ValueError, match="extra dimension has no bytes"):
        nf.io.read(path)


def test_laz_of_several_chunks_reads_after_a_fork(tmp_path: Path, rng: np.random.Generator) -> None:
    script = (
        "import os, signal, sys, nearfield as nf; before = nf.io.read(sys.argv[1]).points\n"
        "if os.fork(): sys.exit(os.wait()[1] != 0)\n"
        "signal.alarm(30); assert (nf.io.read(sys.argv[1]).points == before).all()"
    )
    path = write(tmp_path / "cloud.laz", rng.random((100_001, 3)))

    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 0


@pytest.mark.parametrize("extension", FORMATS)
def test_a_huge_promise_is_refused_before_allocating(tmp_path: Path, extension: str) -> None:
    path = write(tmp_path / f"cloud.{extension}", np.tile(UTM, (111, 1)))
    nf.io.read(path)  # Imports the library, which is not the memory in question.
    if extension in ("las", "laz"):
        patch(path, 107, "<I", 100_000_000)
    else:
        path.write_bytes(path.read_bytes().replace(b" 333\n", b" 100000000\n"))

    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"cloud.{extension}: .* promises 100,000,000 points"):
            nf.io.read(path)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("extension", FORMATS)
def test_a_file_cut_anywhere_is_an_error_naming_it(tmp_path: Path, extension: str) -> None:
    path = write(tmp_path / f"cloud.{extension}", np.tile(UTM, (10, 1)))
    data = path.read_bytes()
    for length in range(0, len(data) - 20, 7):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=f"cloud.{extension}: "):
            nf.io.read(path)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"FIELDS": "x y w"}, "need one x, y and z each, got fields x, y, w"),
        ({"SIZE": "4 4"}, "SIZE must be 3 whole"),
        ({"TYPE": "F F"}, "TYPE must be 3 letters"),
        ({"TYPE": "F F Q"}, "field z has TYPE Q"),
        ({"POINTS": "-3"}, "POINTS must be 1 whole"),
        ({"WIDTH": "2", "HEIGHT": "2"}, "POINTS and WIDTH x HEIGHT"),
        ({"POINTS": "2"}, "promises 2 points, but 3 follow"),
        ({"DATA": "zip"}, "DATA must be"),
    ],
)
def test_bad_pcd_headers_give_the_cause(
    tmp_path: Path, entries: dict[str, str], cause: str
) -> None:
    with pytest.raises(ValueError, match=f"cloud.pcd: .*{cause}"):
        nf.io.read(pcd(tmp_path, as_text(SMALL), **{"DATA": "ascii"} | entries))


@pytest.mark.parametrize(
    ("header", "body", "cause"),
    [
        (f"element face 3\n{XYZ}", as_text(SMALL), "no 'vertex' element"),
        (f"element vertex many\n{XYZ}", as_text(SMALL), "element NAME COUNT"),
        ("element vertex 3\nproperty real x\n", as_text(SMALL), "line 'property real x'"),
        (f"element vertex 3\n{XYZ}", as_text(SMALL).replace(b".", b","), "'1,500'"),
        (f"element vertex 2\n{XYZ}", as_text(SMALL), "promises 2 points, but 3 follow"),
    ],
)
def test_bad_ply_files_give_the_cause(tmp_path: Path, header: str, body: bytes, cause: str) -> None:
    with pytest.raises(ValueError, match=f"cloud.ply: .*{cause}"):
        nf.io.read(ply(tmp_path, f"format ascii 1.0\n{header}", body))


@pytest.mark.parametrize("extension", ["text.ply", "text.pcd"])
def test_lines_that_end_in_cr_alone_are_named(tmp_path, extension):
    path = write(tmp_path / f"cloud.{extension}", SMALL)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))

    with pytest.raises(ValueError, match="lines end in CR alone"):
        nf.io.read(path)


def test_headers_past_the_limits_are_refused(tmp_path):
    start = f"format ascii 1.0\nelement vertex 0\n{XYZ}"
    with pytest.raises(ValueError, match="past the limit of 1 MiB"):
        nf.io.read(ply(tmp_path, start + f"comment {'a' * 100}\n" * 11_000, b""))
    with pytest.raises(ValueError, match="1,025 fields a point are more than the limit of 1,024"):
        nf.io.read(ply(tmp_path, start + "property float a\n" * 1022, b""))
    with pytest.raises(ValueError, match="1,025 fields"):
        nf.io.read(pcd(tmp_path, b"", FIELDS="a " * 1025))

    path = write(tmp_path / "cloud.las", UTM)
    path.write_bytes(path.read_bytes() + bytes(17 << 20))
    patch(path, 96, "<I", 17 << 20)
    with pytest.raises(ValueError, match="past the limit of 16 MiB"):
        nf.io.read(path)


def test_unknown_extension_and_missing_file(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match=r"cloud\.obj: the extension must be one of \.las"):
        nf.io.read(tmp_path / "cloud.obj")
    with pytest.raises(FileNotFoundError, match=r"cloud\.las"):
        nf.io.read(tmp_path / "cloud.las")


def test_a_missing_library_says_how_to_install_it(tmp_path: Path) -> None:
    script = "import sys, nearfield; sys.modules['laspy'] = None; nearfield.io.read(sys.argv[1])"
    path = write(tmp_path / "cloud.las", UTM)

    done = subprocess.run(
        [sys.executable, "-c", script, path], capture_output=True, text=True, check=False
    )

    assert done.stderr.endswith("needs laspy: pip install 'nearfield[cli]'\n")


def test_real_files_equal_what_their_libraries_read(shared: Path) -> None:
    readers = {
        ".las": lambda path: laspy.read(path).xyz,
        ".laz": lambda path: laspy.read(path).xyz,
        ".ply": lambda path: np.transpose([plyfile.PlyData.read(path)["vertex"][a] for a in "xyz"]),
        ".pcd": lambda path: pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z")),
    }
    paths = [path for path in (shared / "data" / "files").iterdir() if path.suffix in readers]
    assert {path.suffix for path in paths} == set(readers)
    for path in paths:
        expected = readers[path.suffix](path)  # type: ignore[no-untyped-call]
        assert_array_equal(nf.io.read(path).points, expected, err_msg=path.name, strict=True)
