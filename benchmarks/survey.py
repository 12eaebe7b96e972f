"""Time and peak memory of `nearfield features`, on one large LAZ file and on few and many tiles."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks import clouds
from benchmarks.case import CPU_THREADS
from benchmarks.data import Data

_UTM = np.array([512_700.0, 5_403_500.0, 300.0])
_LARGE_FILE_POINTS = 10_000_000
_TILE_POINTS = 100_000
_TILE_SIDES = [(2, 2), (8, 5)]

# A child's peak starts at its parent's, so a small process stands in between.
_MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="has data/scans.npz")
    parser.add_argument("--only", choices=["file", "tiles"])
    args = parser.parse_args()
    terrain = clouds.terrain(Data(args.data)).astype(np.float64).round(2)

    print(f"{'input':<38}{'seconds':>8}{'MB':>8}  (the largest process's resident peak)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.only != "tiles":
            whole = np.concatenate(_side_by_side(terrain, 7, 3))[:_LARGE_FILE_POINTS]
            _measure(f"one file of {len(whole):,} points", [_write(folder / "all.laz", whole)])
        for sides in _TILE_SIDES if args.only != "file" else []:
            tiles = _side_by_side(_corner(terrain), *sides)
            paths = [_write(folder / f"{i}.laz", tile) for i, tile in enumerate(tiles)]
            label = f"{len(paths)} tiles of {_TILE_POINTS:,}"
            _measure(f"{label}, in turn", paths)
            _measure(f"{label}, {CPU_THREADS} workers", paths, "--workers", str(CPU_THREADS))


def _corner(points: NDArray[np.float64]) -> NDArray[np.float64]:
    return points[np.sort(np.argsort(points[:, :2].max(axis=1))[:_TILE_POINTS])]


def _side_by_side(tile: NDArray[np.float64], columns: int, rows: int) -> list[NDArray[np.float64]]:
    step = np.ptp(tile, axis=0)
    return [tile + step * [i, j, 0] + _UTM for i in range(columns) for j in range(rows)]


def _write(path: Path, points: NDArray[np.float64]) -> Path:
    nf.io.write(path, points.round(2), {"gps_time": np.arange(len(points)) * 1e-5})
    return path


def _measure(label: str, inputs: list[Path], *options: str) -> None:
    output = f"{inputs[0].parent / 'out'}/"
    command = ["-m", "nearfield", "features", *map(str, inputs), "-o", output]
    command += ["--overwrite", "--quiet"]
    if not options:
        options = "--threads", str(CPU_THREADS)
    start = time.perf_counter()
    kibibytes = subprocess.check_output(
        [sys.executable, "-c", _MEASURED, sys.executable, *command, "--device", "cpu", *options]
    )
    seconds = time.perf_counter() - start
    print(f"{label:<38}{seconds:>8.1f}{int(kibibytes) * 1024 / 1e6:>8,.0f}", flush=True)


if __name__ == "__main__":
    main()
