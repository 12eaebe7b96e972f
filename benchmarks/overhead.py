"""Times what a user pays apart from the work: a very small search, and the import."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import nearfield as nf

NUM_POINTS = 100
RADIUS = 0.3  # In the unit cube, for about 8 neighbours each.
CALLS, BATCHES = 100, 500


def search_from_python(points: np.ndarray) -> list[float]:
    times = timeit.repeat(
        lambda: nf.radius_search(points, radius=RADIUS), number=CALLS, repeat=BATCHES
    )
    return [1e6 * seconds / CALLS for seconds in times]


def search_from_cpp(points: np.ndarray) -> list[float]:
    package = Path(nf.cmake_dir()).parents[2]
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/overhead"
        source = Path(__file__).with_suffix(".cpp")
        flags = [f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib"]
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2"]
        subprocess.run([*compiler, source, "-o", program, *flags, "-lnearfield"], check=True)
        arguments = map(str, [NUM_POINTS, RADIUS, CALLS, BATCHES])
        printed = subprocess.check_output([program, *arguments], input=points.tobytes())
    return [float(line) for line in printed.split()]


def import_after_numpy() -> list[float]:
    code = "import numpy, time; t = time.monotonic(); import nearfield; print(time.monotonic() - t)"
    return [1e3 * float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15)]


def main() -> None:
    points = np.random.default_rng(0).random((NUM_POINTS, 3), np.float32)
    neighbours = nf.radius_search(points, radius=RADIUS).counts.mean()
    info = nf.device_info("cpu")
    print(f"{info['name']}, {info['kernels']} kernels")
    print(f"{NUM_POINTS} points with {neighbours:.1f} neighbours each\n")
    print(f"{'':<24}{'median':>8}{'fastest':>9}{'target':>8}")
    for label, times, target in [
        ("search from Python, us", search_from_python(points), 20),
        ("search from C++, us", search_from_cpp(points), 10),
        ("import after NumPy, ms", import_after_numpy(), 50),
    ]:
        print(f"{label:<24}{statistics.median(times):8.1f}{min(times):9.1f}{target:8}")


if __name__ == "__main__":
    main()
