"""One module per operator: its workloads, the timed call, a NumPy reference and a baseline."""

from benchmarks.operators import ball_query, cconv, fps, indexing, knn, radius, sparse_conv

_MODULES = knn, radius, ball_query, fps, cconv, sparse_conv, indexing
ROWS = [row for module in _MODULES for row in module.ROWS]
