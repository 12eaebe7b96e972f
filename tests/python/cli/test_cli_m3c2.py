import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from surveys import UTM

import nearfield as nf
from nearfield.cli import _figure, main

SIZES = "--normal-radius 3 --cylinder-radius 1.5 --max-distance 4 --device cpu"


@pytest.fixture(autouse=True)
def _surveys(tmp_path, monkeypatch, rng):
    """Level ground, which later has a heap to the west and a pit to the east."""
    monkeypatch.chdir(tmp_path)
    for name, height in (("before", 0), ("after", 2)):
        x, y = 40 * rng.random((2, 8000))
        change = sum(
            s * np.exp(-((x - at) ** 2 + (y - 20) ** 2) / 30) for s, at in ((1, 10), (-1, 30))
        )
        points = np.c_[x, y, height * change + rng.normal(0, 0.02, len(x))].round(3) + UTM
        nf.io.write(f"{name}.laz", nf.io.PointCloud(points, crs="EPSG:32632"))
    threads = nf.get_num_threads()
    yield
    nf.set_num_threads(threads)


def run(capsys, arguments):
    assert main(f"m3c2 after.laz --reference before.laz {SIZES} --json {arguments}".split()) == 0
    return json.loads(capsys.readouterr().out)


def check(output, cores, **options):
    surveys = (nf.io.read(name).points for name in ("after.laz", "before.laz"))
    sizes = {"normal_radius": 3, "cylinder_radius": 1.5, "max_distance": 4}
    expected = nf.m3c2(*surveys, core_points=cores, **sizes, **options)
    found = nf.io.read(output)
    assert_allclose(found.points, cores, 0, 1e-6)
    assert_allclose(found.attributes["NormalZ"], expected.pop("normal")[:, 2], 1e-6)
    for name, values in expected.items():
        assert_allclose(found.attributes[f"m3c2_{name}"], values, 1e-6, 1e-9, err_msg=name)
    return expected


def test_each_point_gets_its_change_in_patches_of_any_size(capsys, monkeypatch):
    monkeypatch.setattr("nearfield.tiled._m3c2._MOST_CORE_POINTS", 1500)
    summary = run(capsys, "-o out.laz --registration-error 0.05")

    expected = check("out.laz", nf.io.read("after.laz").points, registration_error=0.05)
    assert summary["statistics"]["significant"] == expected["significant"].sum() > 1000
    assert_allclose([summary["statistics"][end] for end in ("min", "max")], [-2, 2], 0.1)


def test_core_points_may_be_the_reference_or_other_files(capsys):
    run(capsys, "-o out.laz --core-points before.laz")
    check("out.laz", nf.io.read("before.laz").points)

    cores = {"a.las": np.add([[10, 20, 0], [30, 20, 0]], UTM), "b.las": np.add([[500, 0, 0]], UTM)}
    for name, points in cores.items():
        nf.io.write(name, points)
    summary = run(capsys, "-o out/ --core-points a.las b.las --orient 512720,5403520,0")
    for name, points in cores.items():
        check(f"out/{name}", points, orient=[512720, 5403520, 0])
    assert summary["statistics"]["measured"] == 2


def test_the_picture_has_units_a_scale_bar_and_two_colours_around_zero(capsys, monkeypatch):
    figures, make = [], _figure.Figure
    monkeypatch.setattr(
        _figure, "Figure", lambda *a, **k: figures.append(make(*a, **k)) or figures[0]
    )
    run(capsys, "-o out.laz --image change.png")

    plan, _, bar = figures[0].axes
    assert (plan.get_xlabel(), bar.get_xlabel()) == ("x (m)", "m3c2_distance (m)")
    assert plan.artists[0].txt_label.get_text() == "10 m"
    assert bar.get_xlim()[0] == -bar.get_xlim()[1] < -1
    image = imread("change.png")
    for x, sign in ((10, 1), (30, -1)):
        column, row = plan.transData.transform(UTM[:2] + np.array([x, 20])).astype(int)
        red, _, blue = image[-row, column]
        assert sign * (blue - red) > 0.2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("after.laz --reference after.laz -o o.laz", "is in the reference and is an input too"),
        ("after.laz --reference before.laz --core-points before.laz -o after.laz", "is an input"),
        ("after.laz --reference before.laz -o o.laz --registration-error -1", "must be from 0"),
        ("after.laz --reference empty.ply -o o.laz", "the reference has no points"),
        ("after.laz --reference before.laz -o o.pts", "cannot store"),
    ],
)
def test_mistakes_get_one_line(capsys, arguments, cause):
    nf.io.write("empty.ply", np.empty((0, 3)))
    assert main(f"m3c2 {arguments} {SIZES}".split()) == 1
    assert cause in capsys.readouterr().err
    assert not list(Path().glob("o.*"))


@pytest.mark.parametrize(
    ("gap", "advice"), [(0.1, "without --orient"), (50, "check that they overlap")]
)
def test_a_doubtful_result_gets_a_note(capsys, rng, gap, advice):
    for name, x in (("a.ply", gap), ("b.ply", 0)):
        nf.io.write(name, rng.random((900, 3)) * [0.01, 9, 9] + [x, 0, 0])
    assert main(f"m3c2 a.ply --reference b.ply -o out.ply {SIZES}".split()) == 0
    assert advice in capsys.readouterr().out
