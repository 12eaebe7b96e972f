"""One module per operator: its workloads, the timed call, a NumPy reference and a baseline."""

from benchmarks.operators import (
    ball_query,
    cconv,
    features,
    fps,
    indexing,
    knn,
    periodic,
    radius,
    sparse_conv,
    voxelize,
)

_MODULES = knn, radius, periodic, ball_query, fps, cconv, sparse_conv, indexing, voxelize, features
ROWS = [row for module in _MODULES for row in module.ROWS]
