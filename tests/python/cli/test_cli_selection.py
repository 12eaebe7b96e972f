"""--classes and --bounds give what a file of only those points would."""

import json
from pathlib import Path

import numpy as np
import pytest
from checks import assert_equal

import nearfield as nf
from nearfield.cli import main
from nearfield.io._selection import Selection

CHOICE = "--classes 6,2 --bounds -0.35,-1,0.57,inf"


@pytest.fixture(autouse=True)
def _scans(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    Path("cut").mkdir()
    for name in ("a.las", "b.las", "c.las"):
        steps, classes = rng.integers(-99, 99, (900, 3)), rng.choice(np.uint8([1, 2, 6]), 900)
        nf.io.write(name, steps / 100, {"classification": classes})
        kept = (classes > 1) & (steps[:, 0] >= -35) & (steps[:, 0] <= 57)
        nf.io.write(f"cut/{name}", nf.io.read(name).select(kept))


def run(arguments):
    return main([*arguments.split(), "--device", "cpu", "--quiet"])


@pytest.mark.parametrize(
    "job", ["features --k 8", "outliers", "downsample --voxel 0.3", "distance --reference {}c.las"]
)
def test_the_jobs(job):
    assert run(f"{job.format('')} -o found/ a.las b.las {CHOICE}") == 0
    assert run(f"{job.format('cut/')} -o expected/ cut/a.las cut/b.las") == 0
    for name in ("a.las", "b.las"):
        found, expected = (nf.io.read(f"{folder}/{name}") for folder in ("found", "expected"))
        assert_equal(found.points, expected.points)
        np.testing.assert_equal(found.attributes, expected.attributes)


def test_info_and_the_demo(capsys):
    count = len(nf.io.read("cut/a.las").points)
    assert main(f"info a.las --json {CHOICE}".split()) == 0
    assert json.loads(capsys.readouterr().out)["files"][0]["points"] == count
    assert main(f"demo a.las --device cpu {CHOICE}".split()) == 0
    assert f"a.las: {count} points" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["edges.las", "edges.npy", "edges.csv"])
def test_a_point_on_an_edge_is_inside(name):
    places = np.append(np.arange(-50, 50), 10**6) / 100
    nf.io.write(name, np.column_stack([places] * 3).astype("f4" if "npy" in name else "f8"))
    cloud = nf.io.read(name)
    assert {len(Selection(bounds=(x,) * 4).apply(cloud).points) for x in places} == {1}


def test_a_run_is_only_resumed_with_the_same_choice(capsys):
    assert run("outliers a.las -o o.las --classes 2,6") == 0
    assert run("outliers a.las -o o.las --classes 6,2 --skip-existing") == 0
    assert run("outliers a.las -o o.las --classes 2 --skip-existing") == 1
    assert "not known to come from these inputs and options" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.las --classes 9", "no point of the inputs is in the classes and bounds chosen"),
        ("a.npy --classes 2", "a.npy has no classification"),
    ],
)
def test_a_choice_of_nothing_is_refused(capsys, arguments, message):
    np.save("a.npy", np.eye(3))
    assert run(f"outliers {arguments} -o o.las") == 1
    assert message in capsys.readouterr().err
    assert not Path("o.las").exists()


@pytest.mark.parametrize(
    "option",
    ["--classes 2.5", "--classes -1", "--bounds 1,2,3", "--bounds 3,0,2,1", "--bounds 0,0,nan,1"],
)
def test_a_wrong_choice_is_a_wrong_option(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(f"info a.las {option}".split())
    assert f"argument {option.split()[0]}: " in capsys.readouterr().err
