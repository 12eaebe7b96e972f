"""The commands' results against PDAL's."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from readers import pdal, through_pdal

import nearfield as nf
from nearfield.cli import main

PDAL_NAMES = {
    "linearity": "Linearity",
    "planarity": "Planarity",
    "sphericity": "Scattering",
    "anisotropy": "Anisotropy",
    "omnivariance": "Omnivariance",
    "eigenentropy": "Eigenentropy",
    "surface_variation": "SurfaceVariation",
    "verticality": "Verticality",
}


@pytest.mark.parametrize("name", ["autzen_trim.laz", "1_4_w_evlr.laz"])
def test_pdal_reads_our_laz_with_its_crs_and_extra_dimensions(shared, tmp_path, name):
    source, out = shared / "data" / "files" / name, tmp_path / "out.laz"
    assert main(["features", str(source), "-o", str(out)]) == 0

    theirs = through_pdal(out, "head", "--filters.head.count=1000")

    ours = nf.io.read(out).select(slice(1000))
    assert_allclose(theirs.points, ours.points, rtol=0, atol=1e-8)
    columns = {name.lower(): values for name, values in theirs.attributes.items()}
    for added in [*PDAL_NAMES, "NormalX", "NormalY", "NormalZ", "neighbors", "intensity"]:
        assert_allclose(columns[added.lower()], ours.attributes[added], rtol=0, atol=1e-9)
    before, after = (json.loads(pdal("info", "--metadata", p))["metadata"] for p in (source, out))
    assert after["srs"]["wkt"]
    for key in ("srs", "count", "scale_x", "offset_y"):
        assert after[key] == before[key]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("", "knn=10"), ("--k 30", "knn=30"), ("--radius 3", "radius=3")]
)
def test_the_pdal_convention_equals_its_filter(tmp_path, rng, ours, theirs):
    scan, out = tmp_path / "scan.las", tmp_path / "out.npy"
    nf.io.write(scan, rng.random((3000, 3)) * [40, 40, 4] + [512_700, 5_403_500, 300])

    assert main(["features", str(scan), "-o", str(out), "--convention", "pdal", *ours.split()]) == 0

    settings = [theirs, f"feature_set={','.join(PDAL_NAMES.values())}"]
    expected = through_pdal(
        scan, "covariancefeatures", *(f"--filters.covariancefeatures.{s}" for s in settings)
    )
    found = np.load(out)
    assert_array_equal(np.isnan(found["planarity"]), False)
    for name, pdal_name in PDAL_NAMES.items():
        assert_allclose(found[name], expected.attributes[pdal_name], 0, 1e-5, err_msg=name)
