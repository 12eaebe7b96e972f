"""PDAL's command, from `make readers` or on the PATH."""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import nearfield as nf
from benchmarks.case import CPU_THREADS, Baseline, UnavailableError
from benchmarks.clouds import Points
from benchmarks.timing import repeat_timed

_INSTALLED = Path(__file__).parents[2] / ".tools/pdal/bin/pdal"
_PDAL = str(_INSTALLED) if _INSTALLED.exists() else "pdal"


def covariance_features(points: Points, k: int, repeat: int | None) -> Baseline:
    """The filter's own time: that of a pipeline with it, less that of one without."""
    if not shutil.which(_PDAL):
        raise UnavailableError("PDAL is not installed: make readers")
    stage = {"type": "filters.covariancefeatures", "knn": k, "threads": CPU_THREADS}
    with tempfile.TemporaryDirectory() as folder:
        scan = str(Path(folder) / "scan.las")
        nf.io.write(scan, points)
        timing = repeat_timed(lambda: _seconds(scan, stage) - _seconds(scan), repeat)
    version = subprocess.check_output([_PDAL, "--version"], text=True).split()[2]
    return Baseline(f"PDAL {version}", timing)


def _seconds(*stages: Any) -> float:
    pipeline = json.dumps([*stages, {"type": "writers.null"}])
    start = time.perf_counter()
    subprocess.run(
        [_PDAL, "pipeline", "--stdin", "--nostream"], input=pipeline.encode(), check=True
    )
    return time.perf_counter() - start
