"""The example that is written for spconv."""

import re
import sys

from toolchain import ROOT, run


def test_it_learns_under_nearfield_run():
    printed = run(sys.executable, "-m", "nearfield", "run", ROOT / "examples/spconv_model.py")
    assert float(re.search(r"([\d.]+)% of the voxels", printed)[1]) > 95
