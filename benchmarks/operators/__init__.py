"""One module per operator: its workloads, the timed call, a NumPy reference and a baseline."""

from benchmarks.operators import ball_query, cconv, fps, indexing, knn, radius

ROWS = [row for module in (knn, radius, ball_query, fps, cconv, indexing) for row in module.ROWS]
