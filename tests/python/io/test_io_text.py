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
    "row of units": "X,Y,Z,Class\n-,-,-,-\n" + COMMAS,
    "page break": "\f\n" + CLEAN,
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
        ('"1,004.5","2,004.5",3\n4,5,6\n', "line 1: expected numbers"),
        ("x,y,z\nNA,NA,3\n4,5,6\n", "line 2: expected numbers"),
        ('x,y,z,a\n1,2,3,"old\noak"\n', "line 2: a quote is not closed"),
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


@pytest.mark.parametrize("extension", ["csv", "tsv", "xyz", "txt"])
def test_words_come_back(tmp_path, extension):
    words = np.array(["old oak", 'a "b"; c, d', "Föhre"])
    words = np.concatenate([words, ["", "=1+1", "'-a", "'b", "0001"]])

    nf.io.write(tmp_path / f"a.{extension}", np.zeros((8, 3)), {"tree": words})

    assert nf.io.read(tmp_path / f"a.{extension}").attributes["tree"].tolist() == words.tolist()


def test_real_text_files(shared):
    for name, width in [("points_agisoft.xyz", 6), ("points_cloudcompare.xyz", 7)]:
        path = shared / "data" / "files" / name

        cloud = nf.io.read(path)

        table = np.column_stack([cloud.points, *cloud.attributes.values()])
        assert table.shape[1] == width
        assert_array_equal(table, np.loadtxt(path), strict=True)


SURVEYED = (
    "1,5648349.89,665187.52,241.76,TREE\n2,5648350.1,665188,241.5,KERB\n5,5648351,665189,242,\n"
)


@pytest.mark.parametrize(
    "text",
    [
        SURVEYED,
        "Job 7\n" + SURVEYED.replace(",TREE", "").replace(",KERB", "").replace(",\n", "\n"),
        SURVEYED.replace(",", ";").replace(".", ","),
        "0001 10.00 20.00 5.00\n0002 11.00 20.00 5.00\n",
        "1.000 10.25 20.50 5.75\n2.000 11.00 20.00 5.00\n",
        "P1,10.25,20.5,5.75\n",
        "Punkt,Hoch,Rechts,Höhe,Art\n" + SURVEYED,
    ],
)
def test_point_numbers_are_not_taken_for_x(tmp_path, text):
    with pytest.raises(ValueError, match="name the columns with columns= or --columns"):
        read(tmp_path, text)

    cloud = nf.io.read(tmp_path / "cloud.txt", columns="id,y,x,z")
    assert "id" in cloud.attributes
    assert cloud.points[0].tolist() in (
        [665187.52, 5648349.89, 241.76],
        [20, 10, 5],
        [20.5, 10.25, 5.75],
    )


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3 4\n2 3 4 5\n",
        "1 2.5 3.5\n2 2.5 3.5\n",
        "1 2.5 3.5 4.5\n1 2.5 3.5 4.5\n",
        "1 2.5 3.5 200\n2 2.5 3.5 100\n",
        "1.0 2.5 3.5 200.0\n2.0 2.5 3.5 100.0\n",
    ],
)
def test_other_tables_start_with_x(tmp_path, text):
    assert read(tmp_path, text).points[0, 0] == 1


def test_named_columns(tmp_path):
    (tmp_path / "a.csv").write_text(SURVEYED)
    np.save(tmp_path / "a.npy", np.loadtxt(tmp_path / "a.csv", delimiter=",", usecols=range(4)))
    with pytest.raises(ValueError, match="may be a point number"):
        nf.io.read(tmp_path / "a.npy")

    (chunk,) = nf.io.read_chunks(tmp_path / "a.csv", columns=["_", "north", "east", "z", "code"])

    assert {n: v.tolist() for n, v in chunk.attributes.items()} == {"code": ["TREE", "KERB", ""]}
    assert_array_equal(nf.io.read(tmp_path / "a.npy", columns="_,y,x,z").points, chunk.points)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "id,x,y"}, "must name x, y and z"),
        ({"columns": "x,y,z,a,a"}, "2 columns are named 'a'"),
        ({"columns": "x,y,z,a,b"}, "5 columns are named, but the points have 4"),
        ({"columns": "id,y,x,z"}, "line 1 has x, y and z in other columns"),
        ({"encoding": "klingon"}, "encoding must be"),
        ({"encoding": "base64"}, "encoding must be"),
        ({"encoding": "utf-32"}, "not in the encoding that was given"),
    ],
)
def test_bad_ways_to_read_are_named(tmp_path, options, cause):
    (tmp_path / "a.csv").write_text("x,y,z,Class\n" + COMMAS)

    with pytest.raises(ValueError, match=cause):
        nf.io.read(tmp_path / "a.csv", **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings_are_read_once_they_are_named(tmp_path, encoding):
    with pytest.raises(ValueError, match="encoding= or --encoding"):
        read(tmp_path, "x,y,z,code\r\n1,2,3,Bäume\r\n".encode(encoding))

    path = tmp_path / "cloud.txt"
    for cloud in (nf.io.read(path, encoding=encoding), *nf.io.read_chunks(path, encoding=encoding)):
        assert cloud.attributes["code"].tolist() == ["Bäume"]


@pytest.mark.parametrize("early", ["", "7"])
@pytest.mark.parametrize("late", ["tree", "0001", "2024-01-02", "1.2.3", "e", "5e", "1" * 25])
def test_text_may_start_in_any_row(tmp_path, early, late):
    text = "x,y,z,code\n" + f"1.5,2.5,3.5,{early}\n" * 4000 + f"1.5,2.5,3.5,{late}\n"

    cloud = read(tmp_path, text, "a.csv")

    assert cloud.attributes["code"].tolist() == [early] * 4000 + [late]
    chunks = nf.io.read_chunks(tmp_path / "a.csv", 1000)
    assert {chunk.attributes["code"].dtype for chunk in chunks} == {cloud.attributes["code"].dtype}


def test_large_integers_and_decimal_commas_may_start_in_any_row(tmp_path):
    cloud = read(tmp_path, "x;y;z;t\n" + "1;2;3;4\n" * 9000 + f"1,5;2;3;{2**60 + 1}\n")

    assert (cloud.points[-1, 0], cloud.attributes["t"][-1].item()) == (1.5, 2**60 + 1)


def test_a_table_keeps_its_codes_gaps_comments_and_names(tmp_path):
    text = (
        "# Site 4\nEasting (m),Northing (m),Height (m),code,id,depth,note\n"
        "1.5,2.5,3.5,0001,20000001,,'=a\n1.5,2.5,3.5,12,20000002,7,NA\n"
    )

    nf.io.write(tmp_path / "out.csv", read(tmp_path, text, "a.csv"))

    assert (tmp_path / "out.csv").read_text() == text


def test_codes_become_numbers_only_where_they_stay_apart(tmp_path):
    cloud = read(tmp_path, "x,y,z,code,Classification\n1,2,3,0001,02\n1,2,3,0020,02\n1,2,3,1,02\n")

    nf.io.write(tmp_path / "a.las", cloud.select(slice(2)))

    out = nf.io.read(tmp_path / "a.las").attributes
    assert (out["code"].tolist(), out["classification"].tolist()) == ([1, 20], [2, 2])
    with pytest.raises(ValueError, match="'code' holds text"):
        nf.io.write(tmp_path / "b.las", cloud)


def test_asc_is_text_unless_it_is_a_raster(tmp_path):
    assert_array_equal(read(tmp_path, CLEAN, "a.ASC").points, POINTS)
    with pytest.raises(ValueError, match="line 1: this is a raster"):
        read(tmp_path, "ncols 3\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n", "b.asc")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("columns", [None, "x,y,z"])
def test_a_last_column_without_a_name_may_start_in_any_row(tmp_path, separator, columns):
    text = "1.5,2,3,,\n" * 1500 + "# a,b,c,d,e\n1.5,2,3,tree,\n"
    (path := tmp_path / "a.csv").write_text(text.replace(",", separator))

    chunks = list(nf.io.read_chunks(path, 700, columns=columns))

    assert all(list(chunk.attributes) == ["column4"] for chunk in chunks)
    assert chunks[-1].attributes["column4"][-2:].tolist() == ["", "tree"]


CODES = ["1.1", "1.10", "1E5", "+5", "2.0", "NA", "", "0.12345678901234567890"]


def codes_in(path):
    return [row["code"] for row in csv.DictReader(path.read_text().splitlines())]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("rows", [slice(None), np.array([7, 1, 0, 6])])
def test_codes_that_read_as_numbers_keep_their_spelling(tmp_path, separator, rows):
    text = "x,y,z,code\n" + "".join(f"1.5,2,3,{code}\n" for code in CODES)
    if separator == ";":
        text = text.replace(",", ";").replace(".", ",")
    cloud = read(tmp_path, text, "a.csv")

    nf.io.write(tmp_path / "b.csv", cloud.select(rows).select(slice(1, None)))

    assert codes_in(tmp_path / "b.csv") == np.array(CODES)[rows][1:].tolist()


@pytest.mark.parametrize("change", ["value", "gap", "file", "shorter file", "no file"])
def test_a_spelling_never_stands_for_another_number(tmp_path, change):
    cloud = read(tmp_path, "x,y,z,code\n0,0,0,0\n1,2,3,1.10\n1,2,3,2.50\n", "a.csv")
    cloud = cloud.select(slice(1, None))
    if change in ("value", "gap"):
        cloud.attributes["code"][0] = 4 if change == "value" else np.nan
    elif change == "no file":
        (tmp_path / "a.csv").unlink()
    else:
        (tmp_path / "a.csv").write_text(
            "x,y,z,code\n" + "1,2,3,a\n" * (3 if change == "file" else 1)
        )

    nf.io.write(tmp_path / "b.csv", cloud)

    assert_array_equal(list(map(float, codes_in(tmp_path / "b.csv"))), cloud.attributes["code"])
