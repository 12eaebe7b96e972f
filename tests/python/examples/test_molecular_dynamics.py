"""The example that moves atoms on a Verlet list."""

import re
import sys

import numpy as np
from toolchain import ROOT, run


def test_its_pairs_are_those_of_ase_and_energy_is_conserved(torch_device):
    options = "--cells=3", "--steps=200", f"--device={torch_device}"
    printed = run(sys.executable, ROOT / "examples/molecular_dynamics.py", *options)
    searches, energies = np.float64(re.findall(r"ASE, (\d+) searches, energy (\S+)", printed)).T
    assert len(searches) == 3
    assert 3 < searches[-1] < 30
    assert np.ptp(energies) < 1e-3 * abs(energies[0])
