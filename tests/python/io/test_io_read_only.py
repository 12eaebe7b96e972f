"""E57, PTX, NPZ and the sweeps of KITTI and nuScenes."""

import numpy as np
import pye57
import pytest
from checks import assert_equal

import nearfield as nf
from nearfield.cli import main

# A quarter turn about z, as a quaternion and as a matrix for row vectors.
TURN, TURNED = np.array([1, 0, 0, 1]) / 2**0.5, np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
SHIFT = np.array([500_000.25, 5_400_000.5, 300])


def in_chunks(path, **options):
    """It is the same in one piece."""
    whole, chunks = nf.io.read(path, **options), list(nf.io.read_chunks(path, 7, **options))
    assert max(len(chunk.points) for chunk in chunks) <= 7
    assert_equal(np.concatenate([chunk.points for chunk in chunks]), whole.points)
    for name, values in whole.attributes.items():
        assert_equal(np.concatenate([chunk.attributes[name] for chunk in chunks]), values)
    return whole


def write_e57(path, rng):
    points = rng.integers(-99, 99, (2, 20, 3)) / 8
    first, second = ({f"cartesian{n}": v for n, v in zip("XYZ", p.T, strict=True)} for p in points)
    first |= {f"color{name}": np.arange(20, dtype="u1") for name in ("Red", "Green", "Blue")}
    second |= {"intensity": np.arange(20, dtype="f4"), "cartesianInvalidState": np.zeros(20, "i1")}
    second["cartesianInvalidState"][:3] = 2
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(first)
        file.write_scan_raw(second, rotation=TURN, translation=SHIFT)
    return np.concatenate([points[0], points[1, 3:] @ TURNED + SHIFT])


def test_e57_scans_take_their_poses(tmp_path, rng):
    expected = write_e57(tmp_path / "a.E57", rng)
    cloud = in_chunks(tmp_path / "a.E57")
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    assert_equal(cloud.attributes["scan"], np.uint32([0] * 20 + [1] * 17))
    assert_equal(cloud.attributes["red"], np.uint8([*range(20), *[0] * 17]))
    assert_equal(cloud.attributes["intensity"], np.float32([*[np.nan] * 20, *range(3, 20)]))


def test_a_spherical_e57_scan_turns_its_normals(tmp_path):
    fields = {"sphericalRange": 2, "sphericalAzimuth": np.pi / 2, "sphericalElevation": np.pi / 6}
    fields |= {"nor:normalX": 1, "nor:normalY": 0, "nor:normalZ": 0}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        image, lib = file.image_file, pye57.libe57
        image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")

        def structure(**parts):
            node = lib.StructureNode(image)
            for name, x in parts.items():
                node.set(name, lib.FloatNode(image, float(x)) if np.isscalar(x) else x)
            return node

        points = lib.CompressedVectorNode(image, structure(**fields), lib.VectorNode(image, True))
        rotation = structure(z=TURN[3], y=0, x=0, w=TURN[0])
        file.data3d.append(structure(points=points, pose=structure(rotation=rotation)))
        arrays, buffers = np.float64([*fields.values()])[:, None], lib.VectorSourceDestBuffer()
        for name, values in zip(fields, arrays, strict=True):
            buffers.append(lib.SourceDestBuffer(image, name, values, 1, True, True))
        writer = points.writer(buffers)
        writer.write(1)
        writer.close()
    cloud = nf.io.read(tmp_path / "a.e57")
    np.testing.assert_allclose(cloud.points, [[-(3**0.5), 0, 1]], atol=1e-15)
    normal = [cloud.attributes[name][0] for name in ("nx", "ny", "nz")]
    np.testing.assert_allclose(normal, [0, 1, 0], atol=1e-15)


def ptx_scan(rows, rotation=TURNED, shift=SHIFT):
    pose = np.block([[rotation, np.zeros((3, 1))], [shift, np.ones(1)]])
    lines = [[len(rows)], [1], shift, *rotation, *pose, *rows]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize("width", [3, 4, 7])
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", " \r\n\r\n"), ("# a\r", "\r")])
def test_ptx_scans_take_their_poses(tmp_path, rng, width, start, end):
    rows = rng.integers(1, 99, (2, 20, width)) / 8
    rows[1, :3, :3] = 0
    text = ptx_scan([]) + ptx_scan(rows[0], np.eye(3), np.zeros(3)) + ptx_scan(rows[1])
    (tmp_path / "a.ptx").write_bytes((start + text.replace("\n", end)).encode())
    cloud = in_chunks(tmp_path / "a.ptx")
    assert_equal(cloud.points, np.concatenate([rows[0, :, :3], rows[1, 3:, :3] @ TURNED + SHIFT]))
    assert_equal(cloud.attributes.pop("scan"), np.uint32([1] * 20 + [2] * 17))
    assert list(cloud.attributes) == ["intensity", "red", "green", "blue"][: width - 3]
    for at, values in enumerate(cloud.attributes.values(), 3):
        assert_equal(values, np.float32([*rows[0, :, at], *rows[1, 3:, at]]))


SCAN = ptx_scan([[1, 2, 3, 0.5]] * 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "the file has no scan"),
        ("A title\n" + SCAN, "scan 0: line 1 of its header must be a count"),
        (SCAN.replace(" ", ";"), "line 3 of its header must be 3 numbers"),
        (SCAN + "1 2 3 0.5\n", "scan 1: line 1 of its header must be a count"),
        (SCAN + SCAN[:4], "scan 1: its header is cut short"),
        (SCAN[:-10], "promises 4 points, but the file holds at most 3"),
        ("9" * 30 + SCAN, "but the file holds at most 4"),
        (SCAN + ptx_scan([[1, 2, 3]]), "scan 1: the points do not match"),
        (ptx_scan([[1, 2, 3]], np.zeros((3, 3))), "its pose must be a rotation"),
    ],
)
def test_a_wrong_ptx_is_named(tmp_path, text, message):
    (tmp_path / "a.ptx").write_text(text)
    with pytest.raises(ValueError, match=message):
        nf.io.read(tmp_path / "a.ptx")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("form", ["named", "by columns", "axes", "records"])
def test_npz_arrays_of_the_points_length_are_attributes(tmp_path, rng, save, form):
    points, normal, label = rng.random((20, 3)), rng.random((20, 3)), np.arange(20)
    coordinates = {
        "named": {"Coord": points},
        "by columns": {"xyz": np.asfortranarray(points.astype(">f8"))},
        "axes": dict(zip("xyz", points.T, strict=True)),
        "records": {"data": np.rec.fromarrays(points.T, names="x,y,z")},
    }[form]
    save(tmp_path / "a.npz", normal=normal, **coordinates, label=label, pose=np.eye(4), note={})
    cloud = in_chunks(tmp_path / "a.npz")
    assert_equal(cloud.points, points)
    assert list(cloud.attributes) == ["normal", "label"]
    assert_equal(cloud.attributes["normal"], normal)


def test_the_one_matrix_of_an_npz_takes_names(tmp_path, rng):
    np.savez(tmp_path / "a.npz", table := np.column_stack([np.arange(20), rng.random((20, 3))]))
    with pytest.raises(ValueError, match="may be a point number"):
        nf.io.read(tmp_path / "a.npz")
    assert_equal(in_chunks(tmp_path / "a.npz", columns="_,y,x,z").points, table[:, [2, 1, 3]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones((5, 3)), "b": np.ones((6, 3))}, r"several arrays .* a \(5, 3\), b \(6, 3\)"),
        ({"a": np.ones(5)}, "no array could be the coordinates"),
        ({"points": np.ones((5, 3)), "a": np.full(5, None)}, "'a' must .* no Python objects"),
        ({"points": np.ones((5, 3)), "z": np.ones(5)}, "2 columns are named 'z'"),
    ],
)
def test_a_wrong_npz_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        nf.io.read(tmp_path / "a.npz")


def sweep(rng, kind, count=20):
    rest = rng.random((count, 1)) if kind == "KITTI" else rng.integers(0, 32, (count, 2))
    return np.column_stack([rng.normal(0, 20, (count, 3)), rest]).astype("<f4")


@pytest.mark.parametrize("kind", ["KITTI", "nuScenes"])
@pytest.mark.parametrize("count", [20, 21])
def test_a_sweep_is_known_by_its_values(tmp_path, rng, kind, count):
    (rows := sweep(rng, kind, count)).tofile(tmp_path / "a.bin")
    cloud = in_chunks(tmp_path / "a.bin")
    assert_equal(np.column_stack([cloud.points, *cloud.attributes.values()]), rows)
    assert list(cloud.attributes) == ["intensity", "ring"][: rows.shape[1] - 3]


@pytest.mark.parametrize(("value", "word"), [(1, "either"), (-1, "neither")])
def test_a_sweep_that_is_not_known_needs_columns(tmp_path, value, word):
    np.full(40, value, "<f4").tofile(tmp_path / "a.bin")
    with pytest.raises(ValueError, match=f"could be {word} .* x,y,z,intensity for KITTI"):
        nf.io.read(tmp_path / "a.bin")
    assert len(nf.io.read(tmp_path / "a.bin", columns="x,y,z,_,_").points) == 8


@pytest.fixture(params=["e57", "ptx", "npz", "bin"])
def sample(request, tmp_path, rng):
    path = tmp_path / f"a.{request.param}"
    {
        "e57": lambda: write_e57(path, rng),
        "ptx": lambda: path.write_text(ptx_scan(rng.random((37, 7)))),
        "npz": lambda: np.savez_compressed(path, points=rng.random((37, 3))),
        "bin": lambda: sweep(rng, "KITTI", 37).tofile(path),
    }[request.param]()
    return path


def test_a_cut_file_is_refused_and_stays(sample):
    sample.write_bytes(cut := sample.read_bytes()[:-170])
    with pytest.raises(ValueError, match=rf"{sample.name}: .*(cut short|do not match)"):
        nf.io.read(sample)
    assert sample.read_bytes() == cut


@pytest.mark.parametrize("sample", ["e57", "npz"], indirect=True)
def test_a_changed_byte_is_noticed_or_harmless(sample, rng):
    data, expected = sample.read_bytes(), nf.io.read(sample).points
    for at in rng.integers(0, len(data), 60):
        sample.write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        try:
            found = nf.io.read(sample).points
        except ValueError:
            continue
        assert_equal(found, expected)


def test_the_commands_read_them_and_write_ply(sample, tmp_path, capsys):
    options = ["downsample", str(sample), "--count", "5", "--device", "cpu", "--quiet", "-o"]
    assert main([*options, f"{tmp_path}/out/"]) == 0
    assert len(nf.io.read(tmp_path / "out/a.ply").points) == 5
    assert main([*options, str(sample.with_stem("b"))]) == 1
    assert f"only reads {sample.suffix} files" in capsys.readouterr().err
