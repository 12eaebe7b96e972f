"""Files that `nf.io.write` of release 0.1.0 made still open whole, and convert as they should."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfield as nf

FOLDER = Path(__file__).parents[1] / "stored" / "files"
POINTS = [[0.5, 1.25, 2], [3.1, 4.2, 5.3], [-6, 7.75, 8]]
COLORS = [[255, 128, 0], [1, 2, 3], [144, 255, 255]]


def as_table(name, folder):
    """Whatever the release called them, attributes have these names after a conversion to text."""
    cloud = nf.io.read(FOLDER / name)
    assert_allclose(cloud.points, POINTS, rtol=0, atol=1e-12)
    nf.io.write(folder / "out.tsv", cloud)
    columns = nf.io.read(folder / "out.tsv").attributes
    return lambda *names: np.column_stack([columns[name] for name in names])


@pytest.mark.parametrize("extension", ["las", "laz", "ply", "pcd", "npy", "csv", "txt", "pts"])
def test_attributes_and_colors_of_16_bits(tmp_path, extension):
    table = as_table(f"cloud.{extension}", tmp_path)

    assert_array_equal(table("red", "green", "blue"), COLORS)
    assert_allclose(table("nx", "ny", "nz"), [[0, 0.6, 0.8], [1, 0, 0], [0, -1, 0]], 1e-7)
    assert_array_equal(table("GpsTime")[:, 0], [1.5, 2.5, np.nan])
    assert_array_equal(table(*(f"eigenvalues_{i}" for i in (1, 2, 3))).ravel(), np.arange(9))


@pytest.mark.parametrize("extension", ["ply", "csv", "las"])
def test_colors_that_were_left_packed(tmp_path, extension):
    assert_array_equal(as_table(f"packed.{extension}", tmp_path)("red", "green", "blue"), COLORS)


@pytest.mark.parametrize("extension", ["csv", "xyz"])
def test_escaped_words(extension):
    cloud = nf.io.read(FOLDER / f"words.{extension}")

    assert cloud.attributes["=name"].tolist() == ["=1+1", "-a b", "@c"]


@pytest.mark.parametrize("name", ["cloud.las", "cloud.ply", "cloud.pcd", "cloud.npy", "cloud.csv"])
def test_a_rewrite_changes_no_name_or_value(tmp_path, name):
    before = nf.io.read(FOLDER / name)

    nf.io.write(tmp_path / name, before)

    after = nf.io.read(tmp_path / name)
    assert_array_equal(after.points, before.points, strict=True)
    assert list(after.attributes) == list(before.attributes)
    for attribute, values in before.attributes.items():
        assert_array_equal(after.attributes[attribute], values, strict=True)
