"""One module per operator: its workloads, the timed call, a NumPy reference and a baseline."""

from benchmarks.operators import cconv, indexing, radius, sparse_conv

ROWS = [*radius.ROWS, *cconv.ROWS, *sparse_conv.ROWS, *indexing.ROWS]
