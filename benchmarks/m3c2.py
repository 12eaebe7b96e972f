"""M3C2 beside py4dgeo on the same cores, from arrays to results, indexes and normals included."""

import argparse
import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks import clouds
from benchmarks.case import CPU_THREADS
from benchmarks.data import Data

_Points = NDArray[np.float64]

# The share of the points that are core points, the two radii, and the maximum distance.
_WORKLOADS = [(1, 3.0, 1.5, 4.0), (1, 6.0, 3.0, 20.0), (10, 6.0, 3.0, 20.0), (100, 6.0, 3.0, 20.0)]


def _surveys(data: Data) -> tuple[_Points, _Points]:
    """The terrain, and a noisy copy of it with a hollow."""
    reference = clouds.terrain(data).astype(np.float64) + np.array([512_700, 5_403_500, 300])
    later = reference + np.random.default_rng(0).normal(0, [0.3, 0.3, 0.03], reference.shape)
    later[:, 2] -= np.exp(-np.square((later - later.mean(axis=0))[:, :2] / 50).sum(axis=1))
    return later, reference


def _timed(call: Callable[[], Any], repeat: int) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeat):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds), result


def _row(later: _Points, reference: _Points, device: str, every: int, *sizes: float) -> str:
    cores = later[::every] + 0.01  # py4dgeo may lose a core point that is a point of a survey.
    options = dict(zip(("normal_radius", "cylinder_radius", "max_distance"), sizes, strict=True))
    arrays = [nf.asarray(points, device=device) for points in (later, reference, cores)]

    def ours() -> Any:
        found = nf.m3c2(*arrays[:2], core_points=arrays[2], **options)
        nf.synchronize(device)
        return found

    def theirs() -> Any:
        import py4dgeo

        py4dgeo.set_num_threads(CPU_THREADS)
        epochs = py4dgeo.Epoch(reference), py4dgeo.Epoch(later)
        settings = {"normal_radii": [sizes[0]], "cyl_radius": sizes[1], "max_distance": sizes[2]}
        return py4dgeo.M3C2(epochs=epochs, corepoints=cores, **settings).run()[0]

    our_ms, found = _timed(ours, 5)
    label = f"{len(cores):>9,} core points, " + ", ".join(f"{size:g}" for size in sizes)
    if device != "cpu":
        return f"{label:<36}{our_ms:>10.1f}"
    their_ms, expected = _timed(theirs, 3)
    distances = np.asarray(found["distance"])
    known = ~np.isnan(distances)
    agreeing = np.isclose(distances[known], expected[known], rtol=0, atol=1e-6).mean()
    return f"{label:<36}{our_ms:>10.1f}{their_ms:>10.0f}{their_ms / our_ms:>8.1f}{agreeing:>12.4%}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.m3c2", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="has data/scans.npz")
    parser.add_argument("--device", default="cpu", help="py4dgeo is only timed on the CPU")
    args = parser.parse_args()
    nf.set_num_threads(CPU_THREADS)
    later, reference = _surveys(Data(args.data))
    print(f"{len(later):,} points in each survey; times in ms")
    print(f"{'':<36}{'ours':>10}{'py4dgeo':>10}{'ratio':>8}{'within 1e-6':>12}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # For py4dgeo's log.
        for workload in _WORKLOADS:
            print(_row(later, reference, args.device, *workload), flush=True)


if __name__ == "__main__":
    main()
