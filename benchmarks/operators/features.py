"""All default features of each point from its 30 nearest others, index build included."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from benchmarks import clouds
from benchmarks.baselines import pdal
from benchmarks.case import Case, Row, WrongResultError, sample_rows
from benchmarks.data import Data
from benchmarks.device import Device

_K = 30
# The commands compute in float64, as PDAL does.
_WORKLOADS = {"features/terrain": "float32", "features/terrain_float64": "float64"}


def _planarity(points: NDArray[Any], query: NDArray[Any]) -> float:
    x, y, z = np.square(points - query).T
    squared = x + y + z
    near = np.flatnonzero(squared <= np.partition(squared, _K)[_K])
    near = near[np.argsort(squared[near], kind="stable")[: _K + 1]]
    least, middle, most = np.sqrt(np.linalg.eigvalsh(np.cov(points[near].T)).clip(0))
    return float((middle - least) / most)


def _prepare(workload: str, data: Data, device: Device) -> Case:
    terrain = clouds.terrain(data)
    points = terrain.astype(_WORKLOADS[workload] if device.info["float64"] else "float32")
    on_device = device.put(points)
    rows = sample_rows(len(points), 100)
    expected = [_planarity(points, points[row]) for row in rows]

    def check(found: dict[str, Any]) -> None:
        if not np.allclose(device.take(found["planarity"], rows), expected, rtol=0, atol=1e-3):
            raise WrongResultError("the planarity differs from NumPy's")

    return Case(
        lambda: nf.geometric_features(on_device, k=_K, convention="pdal"),
        check,
        lambda repeat: pdal.covariance_features(terrain, _K, repeat),
    )


ROWS = [Row(workload, "", _prepare) for workload in _WORKLOADS]
