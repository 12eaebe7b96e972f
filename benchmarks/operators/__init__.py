"""One module per operator: its workloads, the timed call, a NumPy reference and a baseline."""

from benchmarks.operators import cconv, indexing, radius

ROWS = [*radius.ROWS, *cconv.ROWS, *indexing.ROWS]
