import json

import laspy
import numpy as np
import pytest

import nearfield as nf
from nearfield.cli import main
from nearfield.io._inventory import Inventory

TABLE = "x (ft),y (ft),z,Classification,code\n0,0,1,2,a\n4,2,-1,10,b\n1,1,5,2,c\n9,nan,9,7,d\n"


def info(capsys, *arguments):
    assert main(["info", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_a_table(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text(TABLE)
    (found,) = json.loads(info(capsys, path, "--json"))["files"]
    assert (found["points"], found["not_finite"], found["density"]) == (4, 1, 3 / 8)
    assert found["bounds"] == {"min": [0, 0, -1], "max": [4, 2, 5]}
    assert (found["crs"], found["unit"]) == (None, "foot")
    assert list(found["classes"].items()) == [("2", 2), ("7", 1), ("10", 1)]
    assert found["attributes"]["code"] == {"type": "text", "width": 1, "min": None, "max": None}
    text = info(capsys, path)
    for line in ("z         -1 to 5", "0.375 a square foot", "class     2: 2 points"):
        assert line in text
    assert Inventory.of(nf.io.read_chunks(path, 1)) == Inventory.of(nf.io.read_chunks(path))


def test_a_survey_agrees_with_laspy(shared, capsys):
    path = shared / "data/files/autzen_trim.laz"
    (found,), las = json.loads(info(capsys, path, "--json"))["files"], laspy.read(path)
    assert found["points"] == len(las.points)
    assert found["bounds"]["max"] == pytest.approx(las.xyz.max(0), rel=1e-15)
    assert found["classes"] == {
        str(c): n for c, n in enumerate(np.bincount(las.classification)) if n
    }
    assert found["attributes"]["intensity"]["max"] == las.intensity.max()
    assert found["unit"] == "foot"


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((1, 3)), np.full((2, 3), np.nan)])
def test_without_an_area_there_is_no_density(tmp_path, capsys, points):
    np.save(path := tmp_path / "a.npy", points)
    assert json.loads(info(capsys, path, "--json"))["files"][0]["density"] is None
    assert info(capsys, path, path).count(f": {len(points)} point") == 2


def test_a_name_cannot_steer_the_terminal(tmp_path, capsys):
    np.savez(path := tmp_path / "a.npz", points=np.ones((2, 3)), **{"\x1b[2J": np.ones(2)})
    assert "\x1b" not in info(capsys, path)
