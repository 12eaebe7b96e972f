"""Other programs that read point clouds. `make readers` installs them."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from toolchain import ROOT

import nearfield as nf

_OPEN3D = """
import sys
import numpy as np
import open3d

found = {}
for path in sys.argv[2:]:
    cloud = open3d.io.read_point_cloud(path)
    for name in ("points", "colors", "normals"):
        found[f"{path}:{name}"] = np.asarray(getattr(cloud, name))
    if path.endswith(".ply"):
        found[f"{path}:triangles"] = np.asarray(open3d.io.read_triangle_mesh(path).triangles)
np.savez(sys.argv[1], **found)
"""


def _program(name, installed, elsewhere=None):
    if (path := ROOT / ".tools" / installed).exists():
        return path
    if elsewhere is None:
        stop = pytest.fail if os.environ.get("NEARFIELD_REQUIRE_READERS") == "1" else pytest.skip
        stop(f"{name} is not installed: make readers")
    return elsewhere


def pdal(*arguments):
    program = _program("PDAL", "pdal/bin/pdal", shutil.which("pdal"))
    # conda would set this when it activates the environment.
    data = ROOT / ".tools/pdal/share/proj"
    environment = os.environ | ({"PROJ_DATA": str(data)} if data.is_dir() else {})
    done = subprocess.run([program, *arguments], capture_output=True, env=environment, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def through_pdal(path, *options):
    """What PDAL reads, under its own names."""
    table = path.with_name("pdal.csv")
    pdal("translate", path, table, *options, "--writers.text.precision=10")
    return nf.io.read(table)


def through_open3d(folder):
    """What Open3D reads in each file, by "NAME:points", ":colors", ":normals" and ":triangles"."""
    python = _program("Open3D", "open3d/bin/python")
    names = [path.name for path in folder.iterdir()]
    command = [python, "-I", "-c", _OPEN3D, "open3d.npz", *names]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return dict(np.load(folder / "open3d.npz"))
