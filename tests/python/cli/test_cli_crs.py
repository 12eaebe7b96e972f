"""No command measures in angles, or across coordinate systems."""

import json
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

import nearfield as nf
from nearfield.cli import main

UTM32 = pyproj.CRS(32632)
OREGON = {1024: 1, 2048: 32767, 2050: 6152, 3072: 32767, 3075: 8, 3076: 9002}
OREGON |= {3078: 43.0, 3079: 45.5, 3084: -120.5, 3085: 41.75, 3086: 1312335.958, 3087: 0.0}
WITH_HINT = UTM32.to_wkt("WKT1_GDAL").replace('"7030"]]', '"7030"]],TOWGS84[0,0,0,0,0,0,0]')


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scan(stem, crs):
    """By its type, `crs` is a code for laspy, GeoTIFF keys, WKT, or a table's header."""
    points = np.random.default_rng(ord(stem)).random((40, 3))
    if isinstance(crs, list):
        np.savetxt(f"{stem}.csv", points, delimiter=",", header=",".join(crs), comments="")
        return f"{stem}.csv"
    data = laspy.create(point_format=6 if isinstance(crs, str) else 3)
    data.x, data.y, data.z = points.T
    if isinstance(crs, int):
        data.header.add_crs(pyproj.CRS(crs))
    elif isinstance(crs, str):
        data.header.global_encoding.wkt = True
        data.evlrs = VLRList([laspy.VLR("LASF_Projection", 2112, "", crs.encode() + b"\0")])
    elif crs:
        reals = [value for value in crs.values() if isinstance(value, float)]
        keys = [(1, 1, 0, len(crs))] + [
            (key, 34736, 1, reals.index(value)) if isinstance(value, float) else (key, 0, 1, value)
            for key, value in crs.items()
        ]
        contents = {34735: np.uint16(keys).tobytes(), 34736: struct.pack(f"{len(reals)}d", *reals)}
        data.vlrs.extend(laspy.VLR("LASF_Projection", n, "", v) for n, v in contents.items())
    data.write(f"{stem}.las")
    return f"{stem}.las"


def wkt(name, version="WKT2_2019"):
    return pyproj.CRS(name).to_wkt(version)


def refusal(capsys, arguments):
    before = set(Path().iterdir())
    assert main([*arguments.split(), "--device", "cpu"]) == 1
    assert set(Path().iterdir()) == before
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    "crs",
    [
        4326,
        wkt(4326),
        wkt(4979),
        wkt("EPSG:4269+5703", "WKT1_GDAL"),
        'GEOGCS["cut short',
        {1024: 2, 2048: 32767},
        {2048: 4258},
        ["Longitude", "Latitude", "Height"],
        ["x (deg)", "y (deg)", "z"],
    ],
    ids=lambda crs: str(crs)[:20],
)
def test_degrees_are_read_but_not_measured(capsys, crs):
    path = scan("a", crs)

    assert len(nf.io.read(path).points) == 40
    assert "angles in degrees" in refusal(capsys, f"features {path} -o o.las")


@pytest.mark.parametrize(
    "arguments",
    [
        "outliers a.las -o o.las",
        "downsample a.las -o o.las --voxel 1",
        "downsample a.las -o o.las --count 5",
        "distance b.las -o o.las --reference a.las",
        "features b.las a.las -o out/",
        "features a.ply -o o.ply",
        "features a.pcd -o o.pcd",
        "demo a.las",
    ],
)
def test_every_command_refuses_degrees_in_every_format(capsys, arguments):
    cloud = nf.io.read(scan("a", 4326))
    scan("b", None)
    nf.io.write("a.ply", cloud)
    nf.io.write("a.pcd", cloud)

    assert "angles in degrees" in refusal(capsys, arguments)


@pytest.mark.parametrize(
    "crs",
    [wkt("EPSG:26910+6360"), {1024: 1, 3072: 26910, 4099: 9002}, ["x (m)", "y (m)", "z (ft)"]],
)
def test_heights_in_another_unit_are_not_measured(capsys, crs):
    assert "but z in units of" in refusal(capsys, f"features {scan('a', crs)} -o o.las")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (32632, 32633),
        (32632, 25832),
        (wkt(32632), 32633),
        (2993, 2994),
        (26910, {1024: 1, 3072: 26910, 3076: 9002}),
        ({1024: 1, 3076: 9001}, {1024: 1, 3076: 9002}),
        ({1024: 1, 3072: 26910, 3076: 9002}, {1024: 1, 3072: 26910, 3076: 9003}),
        (OREGON, OREGON | {3084: -121.5}),
        (OREGON | {3075: 27}, OREGON | {3075: 27, 3084: -121.5}),
        (wkt("EPSG:25832+5783"), wkt("EPSG:25832+7837")),
        (32632, ["x [ft]", "y [ft]", "z [ft]"]),
        ('PROJCS["one', 'PROJCS["other'),
    ],
    ids=lambda crs: str(crs)[:20],
)
def test_different_systems_are_refused(capsys, a, b):
    a, b = scan("a", a), scan("b", b)
    between = scan("c", None)

    for arguments in (
        f"distance {a} -o o.las --reference {b}",
        f"features {a} {between} {b} -o o/",
    ):
        assert f"{a} and {b} are in different coordinate systems" in refusal(capsys, arguments)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (32632, wkt(32632)),
        (32632, wkt(32632, "WKT1_ESRI")),
        (32632, WITH_HINT),
        (32632, wkt("+proj=utm +zone=32 +datum=WGS84")),
        (32632, wkt("EPSG:32632+5773")),
        (32632, {1024: 1, 2048: 4326, 3072: 32767, 3074: 16032, 3076: 9001}),
        (32632, {1024: 1, 3072: 32632, 3076: 9001, 4096: 5103, 4099: 9001}),
        (32632, {1024: 1, 3076: 9001}),
        (32632, None),
        (32632, "''"),
        (32632, ["x (m)", "y (m)", "z (m)"]),
        (25832, wkt(25832, "WKT1_ESRI")),
        (25832, wkt("+proj=utm +zone=32 +ellps=GRS80")),
        (31467, wkt(31467, "WKT1_ESRI")),
        (2994, OREGON),
        (2263, wkt(2263, "WKT1_ESRI")),
        (wkt("EPSG:2263+6360", "WKT1_GDAL"), {1024: 1, 3072: 2263, 4096: 5703, 4099: 9003}),
    ],
    ids=lambda crs: str(crs)[:20],
)
def test_one_system_may_be_spelled_in_two_ways(a, b):
    summary = nf.tiled.distance(scan("a", a), "o.las", reference=scan("b", b), device="cpu")

    expected = pyproj.CRS(a)
    assert summary.unit == expected.axis_info[0].unit_name
    assert summary.crs.startswith(expected.name.partition(" + ")[0])


def test_the_summary_names_the_system_and_its_unit(capsys):
    arguments = ["outliers", scan("a", None), scan("b", 2994), "-o", "out", "--device", "cpu"]
    name = "NAD83(HARN) / Oregon GIC Lambert (ft) (EPSG:2994)"

    assert main(arguments) == 0
    assert f"crs       {name}; unit: foot\n" in capsys.readouterr().out
    assert main([*arguments, "--json", "--overwrite"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["crs"], summary["unit"]) == (name, "foot")


def test_a_crs_survives_every_format_that_can_hold_it():
    crs = pyproj.CRS(wkt("EPSG:25832+7837").replace("DHHN2016 height", "Höhe\nend_header\n"))
    nf.io.write("a.ply", nf.io.PointCloud(np.eye(3), crs=crs))

    for source, target in [("a.ply", "b.ply"), ("b.ply", "c.pcd"), ("c.pcd", "d.laz")]:
        nf.io.write(target, nf.io.read(source))

    assert nf.io.read("c.pcd").crs.to_wkt() == crs.to_wkt()
    assert laspy.read("d.laz").header.parse_crs() == crs


def test_a_new_crs_replaces_the_header_s():
    cloud = nf.io.read(scan("a", 32632))

    nf.io.write(
        "b.las", nf.io.PointCloud(cloud.points, las_header=cloud.las_header, crs="EPSG:2994")
    )

    assert laspy.read("b.las").header.parse_crs(prefer_wkt=False).to_epsg() == 2994
    with pytest.raises(ValueError, match="'Mars' is not a CRS"):
        nf.io.write("c.las", nf.io.PointCloud(cloud.points, crs="Mars"))
