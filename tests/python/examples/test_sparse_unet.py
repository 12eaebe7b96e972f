"""The example that segments a scan."""

import sys

import numpy as np
from toolchain import ROOT, run

import nearfield as nf


def test_it_learns_roofs_from_ground_and_writes_them_back(tmp_path, rng, torch_device):
    """The roofs are flat and smaller than a block, so only their edges tell them from ground."""
    plane = rng.uniform(0, 130, (20_000, 2))
    on_roof = (plane % 13 < 6).all(1)
    points = np.c_[plane, 0.05 * plane[:, 0] + 4 * on_roof].round(2)
    classes = np.where(on_roof, 6, 2).astype(np.uint8)
    scan, output = tmp_path / "scan.laz", tmp_path / "predicted.laz"
    nf.io.write(scan, points, {"classification": classes})

    options = "--steps=40", "--voxel-size=1", f"--device={torch_device}"
    printed = run(sys.executable, ROOT / "examples/sparse_unet.py", scan, output, *options)

    written = nf.io.read(output)
    np.testing.assert_allclose(written.points, points)
    np.testing.assert_array_equal(written.attributes["classification"], classes)
    assert (written.attributes["predicted_class"] == classes).mean() > 0.95
    assert float(printed.rpartition("held-out accuracy: ")[2].strip("%\n")) > 95
