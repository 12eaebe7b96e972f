"""The commands from files to files."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import laspy
import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from surveys import UTM, Survey

import nearfield as nf
from nearfield.cli import main

COMMAND = [sys.executable, "-m", "nearfield"]


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch, rng):
    """Level ground of class 2 with a stray point above it, as scan.laz in the current folder."""
    monkeypatch.chdir(tmp_path)
    points = rng.integers(0, 3000, (900, 3)) * [0.01, 0.01, 0] + UTM
    points[100, 2] += 12
    attributes = {"classification": np.full(900, 2, np.uint8), "intensity": np.arange(900)}
    nf.io.write("scan.laz", points, attributes)
    threads = nf.get_num_threads()
    yield nf.io.read("scan.laz")
    nf.set_num_threads(threads)


@pytest.fixture
def nearfield(capsys):
    def run(arguments):
        assert main([*arguments.split(), "--device", "cpu"]) == 0
        return capsys.readouterr().out

    return run


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_features_keep_the_points_and_add_to_them(nearfield, scan):
    summary = nearfield("features scan.laz -o out.laz")

    out, expected = laspy.read("out.laz"), nf.geometric_features(scan.points, k=30)
    assert_array_equal(out.xyz, scan.points)
    assert_array_equal(out.intensity, np.arange(900))
    assert_array_equal(out.NormalZ, expected.pop("normal")[:, 2].astype(np.float32))
    for name, values in expected.items():
        assert_allclose(out[name], values, rtol=1e-7)
    assert re.search(
        r"scan.laz: 900 points.*radius +3\.\d+ on average, in the file's", summary, re.S
    )


def test_feature_options_and_json(nearfield):
    options = "--radius 2 --features normal,Surface-Variation --min-neighbors 2 --orient -1,0,-1e9"

    summary = json.loads(nearfield(f"features scan.laz -o out.ply {options} --json --quiet"))

    out = nf.io.read("out.ply").attributes
    assert list(out)[-4:] == ["nx", "ny", "nz", "scalar_surface_variation"]
    assert np.nanmedian(out["nz"]) == -1
    assert list(summary) == [
        "command",
        "files",
        "devices",
        "origin",
        "statistics",
        "seconds",
        "crs",
        "unit",
        "image",
    ]
    assert summary["files"] == [
        {"input": "scan.laz", "output": "out.ply", "points": 900, "written": 900}
    ]
    assert (summary["statistics"]["radius"], summary["statistics"]["too_few"]) == (2, 1)


def test_outliers_are_marked_or_removed(nearfield):
    assert "1 marked as class 7" in nearfield("outliers scan.laz -o marked.ply --std-ratio 9")
    assert nearfield("outliers marked.ply -o again.csv --std-ratio 9 --quiet") == ""
    assert "1 removed" in nearfield("outliers scan.laz -o clean.las --std-ratio 9 --remove")

    expected = np.where(np.arange(900) == 100, 7, 2)
    assert_array_equal(nf.io.read("again.csv").attributes["classification"], expected)
    assert_array_equal(laspy.read("clean.las").intensity, np.delete(np.arange(900), 100))


def test_downsample_and_distance(nearfield, scan):
    nearfield("downsample scan.laz -o coarse.pcd --voxel 10")
    nearfield("downsample scan.laz -o few.xyz --count 7")
    nearfield("distance scan.laz -o far.laz --reference few.xyz")

    assert len(nf.io.read("coarse.pcd").points) == 9 + 1
    few = nf.io.read("few.xyz").points
    assert len(few) == 7
    nearest = np.linalg.norm(scan.points[:, None] - few, axis=2).min(axis=1)
    assert_allclose(laspy.read("far.laz").distance, nearest, atol=1e-6)


@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize(
    "job",
    [
        "features",
        "outliers",
        "downsample --voxel 1",
        "downsample --count 5",
        "distance --reference scan.laz",
    ],
)
def test_clouds_of_next_to_nothing(nearfield, scan, job, size):
    nf.io.write("small.las", scan.select(slice(size)))

    count = "1 point" if size == 1 else f"{size} points"
    assert f"out.laz: {count}\n" in nearfield(f"{job} -o out.laz small.las")
    assert len(laspy.read("out.laz").points) == size


def test_the_picture_shows_the_outlier_in_red(nearfield):
    summary = nearfield("outliers scan.laz -o out/ --std-ratio 9 --image out/picture.png")

    red, green, _ = np.moveaxis(imread("out/picture.png"), -1, 0)
    assert 0 < (red - green > 0.3).mean() < 0.01
    assert "class 7 in red" in summary


def test_the_picture_takes_any_attribute(nearfield):
    summary = nearfield("features scan.laz -o out.ply --image a.png --color-by Intensity")

    assert "intensity from 17.98 in purple to 881.02 in yellow" in summary
    red, _, blue = np.moveaxis(imread("a.png"), -1, 0)
    assert min((red - blue > 0.3).mean(), (blue - red > 0.2).mean()) > 0.01


@pytest.mark.parametrize("command", ["features", "outliers", "downsample", "distance"])
def test_help_has_examples(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])

    assert f"examples:\n  nearfield {command} " in capsys.readouterr().out


def test_long_work_leaves_lines_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr("nearfield.cli._progress._SECONDS_BETWEEN_LINES", 0)

    assert main(["features", "scan.laz", "-o", "out.laz", "--json"]) == 0

    output = capsys.readouterr()
    assert "searching: 900 of 900\n" in output.err
    assert json.loads(output.out)["command"] == "features"


def test_a_terminal_gets_a_bar(monkeypatch, nearfield):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with monkeypatch.context() as patched, open(theirs, "w") as terminal:
        patched.setattr(sys, "stderr", terminal)
        nearfield("features scan.laz -o out.laz")
        terminal.flush()
        shown = os.read(ours, 1 << 16)
    os.close(ours)

    assert b"\x1b[" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("features absent.laz -o o.laz", "absent.laz: No such file"),
        ("features empty.ply -o o.laz", "empty.ply: the file is empty"),
        ("features cut.laz -o o.laz", "cut.laz: the compressed points are cut short"),
        ("features wrong.pcd -o o.laz", "wrong.pcd: not a PCD"),
        ("features scan.laz cut.laz -o out/", "cut.laz: "),
        ("features . -o o.laz", "is a folder"),
        ("features scan.laz", "-o/--output"),
        ("features scan.laz -o o.obj", "the extension must be"),
        ("features scan.laz -o absent/o.laz", "there is no folder absent"),
        ("features scan.laz -o scan.laz", "never overwritten"),
        ("features scan.laz -o link.laz", "never overwritten"),
        ("features scan.laz -o .", "never overwritten"),
        ("distance cut.laz -o scan.laz --reference scan.laz", "never overwritten"),
        ("features scan.laz cut.laz -o o.laz", "the output must be a folder"),
        ("features scan.laz scan.laz -o out/", "would both be written"),
        ("features scan.laz -o o.laz --k 5 --radius 1", "not allowed with"),
        ("features scan.laz -o o.laz --k 3", "all would be NaN"),
        ("features scan.laz -o o.laz --features flatness", "'flatness' is not one of"),
        ("features scan.laz -o o.laz --orient 1,2", "expected up or a place"),
        ("features scan.laz -o o.laz --device tpu", "no device 'tpu'"),
        ("features scan.laz -o o.laz --image a.jpg", "must end in .png"),
        ("features scan.laz -o o.laz --color-by z", "needs --image"),
        ("features scan.laz -o o.laz --image a.png --color-by age", "--color-by must be one of"),
        ("features scan.laz -o o.laz --scheduler pigeon://127.0.0.1:1", "no Dask scheduler"),
        ("downsample scan.laz -o o.laz", "--voxel --count"),
        ("downsample scan.laz -o o.laz --voxel 1e-20", "too small"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(capsys, arguments, cause):
    Path("empty.ply").touch()
    Path("cut.laz").write_bytes(Path("scan.laz").read_bytes()[:-100])
    Path("wrong.pcd").write_bytes(Path("scan.laz").read_bytes())
    Path("link.laz").symlink_to("scan.laz")
    before = files()

    with pytest.raises(SystemExit, match=r"^[12]$"):
        sys.exit(main(arguments.split()))

    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert files() == before


def test_a_missing_dask_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)

    assert main(["outliers", "scan.laz", "-o", "o.laz", "--workers", "2"]) == 1

    assert capsys.readouterr().err.endswith("pip install 'nearfield[cli]'\n")


def test_a_full_disk_is_one_line_and_leaves_nothing():
    before = files()
    limited = ["sh", "-c", 'ulimit -f 10 && exec "$@"', "sh", *COMMAND]
    arguments = ["features", "scan.laz", "-o", "out.laz", "--device", "cpu"]

    done = subprocess.run([*limited, *arguments], capture_output=True, text=True, check=False)

    assert (done.returncode, done.stderr) == (1, "nearfield: out.laz: File too large\n")
    assert files() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_compression_leaves_nothing(monkeypatch, capsys, number):
    from nearfield.io._las._stream import Stream

    def write_then_signal(stream, data, write=Stream.write):
        if len(data) > 5000:
            signal.raise_signal(number)
        return write(stream, data)

    monkeypatch.setattr(Stream, "write", write_then_signal)
    before = files()

    assert main(["features", "scan.laz", "-o", "out/", "--device", "cpu"]) == 130

    assert capsys.readouterr().err == "nearfield: interrupted\n"
    assert files() == before


def test_local_workers_equal_one_run(tmp_path):
    survey = Survey(tmp_path)
    arguments = ["downsample", *survey.tiles, "-o", "out", "--voxel", "3", "--device", "cpu"]

    done = subprocess.run(
        [*COMMAND, *arguments, "--workers", "2", "--quiet"], capture_output=True, check=False
    )

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    survey.check("voxels", Path("out"))


def test_ctrl_c_ends_busy_workers_with_one_line(rng):
    np.save("large.npy", rng.random((400_000, 3)))
    before = files()
    arguments = "features large.npy -o out/ --radius 9 --workers 1 --device cpu --quiet"

    with subprocess.Popen(
        [*COMMAND, *arguments.split()], stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        while process.poll() is None and not list(Path("out").glob("*/counts.npy")):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]  # Ends when the workers have closed it too.

    assert (process.returncode, errors) == (130, b"nearfield: interrupted\n")
    assert files() == before
