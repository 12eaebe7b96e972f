"""Liquid argon with a Lennard-Jones potential, on a Verlet list that is checked against ASE's.

pip install ase
python examples/molecular_dynamics.py --device cuda
"""

import argparse

import torch
from ase import Atoms, units
from ase.build import bulk
from ase.neighborlist import neighbor_list

import nearfield as nf

SIGMA, EPSILON, CUTOFF = 3.405, 0.01032, 8.0  # Å, eV, Å


def potential(distances: torch.Tensor) -> torch.Tensor:
    """Of each pair, and zero at the cutoff."""
    sixth, at_cutoff = (SIGMA / distances) ** 6, (SIGMA / CUTOFF) ** 6
    energies: torch.Tensor = 4 * EPSILON * (sixth * (sixth - 1) - at_cutoff * (at_cutoff - 1))
    return energies


def check_against_ase(atoms: Atoms, found: nf.Neighbors) -> None:
    """ASE lists each pair in both directions."""
    pairs = torch.column_stack([found.query_indices(), found.indices, found.shifts]).tolist()
    ours = [*pairs, *([j, i, -a, -b, -c] for i, j, a, b, c in pairs)]
    theirs = [
        [i, j, *shift] for i, j, shift in zip(*neighbor_list("ijS", atoms, CUTOFF), strict=True)
    ]
    if sorted(ours) != sorted(theirs):
        raise SystemExit("the pairs differ from ASE's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--cells", type=int, default=5, help="along each edge, with 4 atoms each")
    parser.add_argument("--steps", type=int, default=500, help="of 5 fs")
    options = parser.parse_args()

    atoms = bulk("Ar", "fcc", a=5.78, cubic=True).repeat(options.cells)
    positions = torch.tensor(atoms.positions, device=options.device)
    box, mass, step_size = atoms.cell.array, atoms.get_masses()[0], 5 * units.fs
    torch.manual_seed(0)
    velocities = torch.randn_like(positions) * (units.kB * 180 / mass) ** 0.5

    verlet = nf.VerletList(CUTOFF, skin=1.0, half=True)
    for step in range(options.steps + 1):
        found = verlet.update(positions.requires_grad_(), box)
        energy = potential(found.distances).sum()
        kick = -torch.autograd.grad(energy, positions)[0] * (step_size / 2 / mass)
        if step > 0:
            velocities += kick
        if step % 100 == 0:
            atoms.positions = positions.detach().cpu().numpy()
            check_against_ase(atoms, found)
            total = energy.item() + mass / 2 * velocities.square().sum().item()
            print(
                f"step {step}: {len(found.indices)} pairs as in ASE, {verlet.rebuilds} searches, "
                f"energy {total:.4f} eV"
            )
        velocities += kick
        positions = positions.detach() + step_size * velocities


if __name__ == "__main__":
    main()
