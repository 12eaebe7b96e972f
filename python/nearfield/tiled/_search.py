"""Searches a batch of queries at a time, which bounds memory and lets progress and Ctrl-C in."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from nearfield.io._cloud import spans
from nearfield.tiled._survey import Points, Survey

_MOST_QUERIES = 1 << 18
_MOST_PAIRS = 1 << 22
_PROBES = 64


def batches(
    survey: Survey,
    points: Points,
    queries: Points,
    size: int | Callable[[nf.SpatialIndex, nf.Tensor], int],
) -> Iterator[tuple[slice, nf.SpatialIndex, nf.Tensor]]:
    """Some rows of the queries, the index of the points, and those queries on its device.

    `size` is the most rows, or works that out from the index and a few of the queries.
    """
    survey.report("searching", 0, len(queries))
    index = nf.SpatialIndex(survey.to_device(points))
    if callable(size):
        size = size(index, survey.to_device(queries[:: len(queries) // _PROBES + 1]))
    for rows in spans(len(queries), max(min(size, _MOST_QUERIES), 1)):
        yield rows, index, survey.to_device(queries[rows])
        survey.report("searching", rows.stop, len(queries))


def nearest(
    survey: Survey, points: Points, queries: Points, k: int, reach: NDArray[Any] | None = None
) -> Iterator[tuple[slice, NDArray[np.int32], NDArray[np.float64]]]:
    """Some rows of the queries, and their indices and distances: k, or one for each point."""
    k = max(min(k, len(points)), 1)
    for rows, index, batch in batches(survey, points, queries, _MOST_PAIRS // k):
        limits = None if reach is None else survey.to_device(reach[rows])
        found = index.knn(batch, k=k, max_radius=limits, index_dtype="int32")
        yield rows, np.asarray(found.indices), np.asarray(found.distances, np.float64)


def nearest_distance(
    survey: Survey, points: Points, queries: Points, reach: NDArray[Any] | None = None
) -> NDArray[np.float64]:
    """Infinite where no point is in reach."""
    found = nearest(survey, points, queries, 1, reach)
    return np.concatenate([distances[:, 0] for _, _, distances in found])
