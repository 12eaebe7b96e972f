"""Tables of text, as people and spreadsheets save them."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfield as nf

POINTS = [
    [512700.125, 5403547.5, 300.25],
    [512701.5, 5403548.75, -1.5],
    [512702.0, 5403549.25, 0.5],
]
CLEAN = "512700.125 5403547.5 300.25 7\n512701.5 5403548.75 -1.5 8\n512702.0 5403549.25 0.5 9\n"
COMMAS, SEMICOLONS = CLEAN.replace(" ", ","), CLEAN.replace(" ", ";").replace(".", ",")


def read(folder, text, name="cloud.txt"):
    path = folder / name
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return nf.io.read(path)


SAVED = {
    "clean": CLEAN,
    "bom and cr lf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(" ", "\t"),
    "aligned": CLEAN.replace(" ", " \t  ").replace("\n", " \n  "),
    "commas": "X,Y,Z,Class\n" + COMMAS,
    "commas and spaces": "x, y, z, class\n" + CLEAN.replace(" ", ", "),
    "decimal commas": "X;Y;Z;Class\n" + SEMICOLONS,
    "decimal commas and tabs": SEMICOLONS.replace(";", "\t"),
    "cloudcompare": "//X Y Z Class\n3\n" + CLEAN,
    "count": "3\n" + CLEAN,
    "title": "Survey of 12 May 2024\n\nX,Y,Z,Class\n" + COMMAS,
    "title in cp1252": "Höhenmodell\n".encode("cp1252") + CLEAN.encode(),
    "comments": "# x, y and z in metres\n" + CLEAN.replace("\n", "\n# next\n"),
    "spreadsheet": "Site 4,,,,\n,,,,\nX,Y,Z,Class,\n" + COMMAS.replace("\n", ",\n,,,,\n"),
    "sep line": "sep=;\nX;Y;Z;Class\n" + SEMICOLONS,
    "quoted": '"X","Y","Z","Class"\n"' + COMMAS.replace(",", '","').replace("\n", '"\n"')[:-1],
    "units": "Easting (m),Northing (m),Elevation (m),Class\n" + COMMAS,
    "exponents": CLEAN.replace("300.25", "+3.0025E+02"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_to_save_gives_the_clean_result(tmp_path, form):
    cloud = read(tmp_path, SAVED[form])

    assert_array_equal(cloud.points, POINTS, strict=True)
    assert [values.tolist() for values in cloud.attributes.values()] == [[7, 8, 9]]


def test_columns_go_by_their_names_and_keep_what_they_hold(tmp_path):
    text = (
        'id,Z,y,x,time,depth\n"a, b",3,2,1,1700000000000000001,\nc,6,5,4,1700000000000000002,.5\n'
    )

    cloud = read(tmp_path, text, "cloud.CSV")

    assert_array_equal(cloud.points, [[1, 2, 3], [4, 5, 6]])
    assert cloud.attributes["id"].tolist() == ["a, b", "c"]
    assert cloud.attributes["time"].tolist() == [1700000000000000001, 1700000000000000002]
    assert_array_equal(cloud.attributes["depth"], [np.nan, 0.5])


def test_a_plain_table_is_written_as_it_was_read(tmp_path):
    nf.io.write(tmp_path / "out.csv", read(tmp_path, "x,y,z,Class\n" + COMMAS))

    assert (tmp_path / "out.csv").read_text() == "x,y,z,Class\n" + COMMAS


def test_pts_with_several_scans(tmp_path):
    cloud = read(tmp_path, "1\n1 2 3 -900 10 20 30\n1\n4 5 6 -800 11 21 31\n", "cloud.pts")

    assert list(cloud.attributes) == ["intensity", "red", "green", "blue"]
    assert_array_equal(cloud.attributes["blue"], [30, 31])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("Dear all,\nthe scan is attached.\n", "no line has three numbers"),
        ("1 2\n3 4\n", "no line has three numbers"),
        (CLEAN + "1 2\n", "line 4: expected 4 values, got 2"),
        (CLEAN + "1 2 3 4 5\n", "line 4: expected 4 values, got 5"),
        (CLEAN.replace("-1.5", "l.5"), "line 2: z must be a number"),
        (CLEAN.replace("5403547.5", "54O3547.5"), "line 1: expected numbers"),
        ("x,y,z\n1,2,3\n#N/A,5,6\n", "line 3: x must be a number"),
        ("x,y,z\n1,2,3\n4,,6\n", "line 3: y must be a number"),
        ("4\n" + CLEAN, "line 1 promises 4 points, but 3 follow"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 1 names 3 columns, but line 2 has 6; decimal commas"),
        ("1,5;2.5;3\n", "line 1 has '1,5' and line 1 has '2.5'"),
        ("1,234 2,345 3,456\n", "line 1: the comma in '1,234' may mark decimals or thousands"),
        ("a,b,c,d\n" + COMMAS, "line 1: no columns are named x, y and z"),
        ("x,y,z,X\n" + COMMAS, "line 1: 2 columns are named 'x'"),
        (CLEAN.encode("utf-16"), "line 1 holds zero bytes, so this is not UTF-8"),
        ("x,y,z,Höhe\n1,2,3,4\n".encode("cp1252"), "line 1 is not UTF-8"),
        ("x,y,z,tree\n1,2,3,Föhre\n".encode("cp1252"), "line 2 is not UTF-8"),
        pytest.param("1 " * 1025, "1,025 fields a point are more than the limit", id="wide"),
        pytest.param("a" * 3_000_000, "past the limit of 1 MiB", id="long line"),
        pytest.param("title\n" * 200_000, "past the limit of 1 MiB", id="long header"),
    ],
)
def test_what_is_unclear_names_the_line_and_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"cloud.txt: .*{cause}"):
        read(tmp_path, text)


def test_a_late_fault_has_its_own_line_number(tmp_path):
    (tmp_path / "a.xyz").write_text("1 2 3\n\n" * 1500 + "1 2 3,5\n")

    with pytest.raises(ValueError, match=r"line 3001: z must be a number like 1\.5, got '3,5'"):
        list(nf.io.read_chunks(tmp_path / "a.xyz", 700))


def test_names_and_words_are_no_formulas_in_a_csv(tmp_path):
    names = ["=1+1", "+a", "-b", "@c", '\t=d,"e"', " =f"]
    words = {name: np.array([name.strip()]) for name in names}

    nf.io.write(tmp_path / "a.csv", [[-1.0, 2, 3]], words)

    header, row = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header[3:] == ["'=1+1", "'+a", "'-b", "'@c", '_=d,"e"', "'=f"]
    assert row == ["-1.0", "2.0", "3.0", *(f"'{name.strip()}" for name in names)]


@pytest.mark.parametrize("extension", ["csv", "xyz", "pts"])
def test_words_come_back(tmp_path, extension):
    words = np.array(["old oak", 'a "b"; c, d', "Föhre"])

    nf.io.write(tmp_path / f"a.{extension}", POINTS, {"tree": words})

    assert nf.io.read(tmp_path / f"a.{extension}").attributes["tree"].tolist() == words.tolist()


def test_real_text_files(shared):
    for name, width in [("points_agisoft.xyz", 6), ("points_cloudcompare.xyz", 7)]:
        path = shared / "data" / "files" / name

        cloud = nf.io.read(path)

        table = np.column_stack([cloud.points, *cloud.attributes.values()])
        assert table.shape[1] == width
        assert_array_equal(table, np.loadtxt(path), strict=True)
