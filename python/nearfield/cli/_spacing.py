"""How far apart a cloud's points are, estimated from a sample in bounded time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Points = NDArray[np.floating[Any]]

_TYPICAL_NEIGHBORS = 48
_MAX_MEAN_NEIGHBORS = 256
_MAX_PAIRS = 400_000_000
_PROBES = 256


def distinct_finite(points: _Points) -> _Points:
    """The finite points, once each and in their order.

    Scanners write a lost return as NaN or as (0, 0, 0), and n repeats make n^2 pairs at any radius.
    """
    points = points[np.isfinite(points).all(axis=1)] + 0  # Adding zero turns -0.0 into 0.0.
    rows = np.ascontiguousarray(points).view(f"V{3 * points.itemsize}").ravel()
    return points[np.sort(np.unique(rows, return_index=True)[1])]


def pick_radius(points: _Points) -> float:
    """A radius that gives the median point some 48 neighbours, for two or more distinct points.

    It is smaller where dense spots, such as the ground under a tripod, would give too many pairs.
    """
    others, share = _thin(points)
    typical = min(_TYPICAL_NEIGHBORS, math.isqrt(len(points)))
    mean = min(_MAX_MEAN_NEIGHBORS, max(_MAX_PAIRS / len(points), 8))
    typical_rank = max(round(typical * share), 1) - 1
    pooled_rank = int(mean * share * min(_PROBES, len(points)))

    kept = min(pooled_rank, len(others) - 1)
    rows = [np.partition(row, kept)[: kept + 1].copy() for row in _probe(points, others)]
    squared = np.median([np.partition(row, typical_rank)[typical_rank] for row in rows])
    pooled = np.concatenate(rows)
    if pooled_rank < len(pooled):
        squared = min(squared, np.partition(pooled, pooled_rank)[pooled_rank])
    # On a lattice, the margin keeps the radius off the distance that many pairs share.
    return float(f"{1.01 * math.sqrt(squared):.3g}")


def estimate_pairs(points: _Points, radius: float) -> float:
    others, share = _thin(points)
    counts = [np.count_nonzero(np.sqrt(row) <= radius) for row in _probe(points, others)]
    return float(np.mean(counts)) / share * len(points)


def _thin(points: _Points) -> tuple[_Points, float]:
    """A random subset that keeps at least two of a typical point's neighbours, and its share."""
    size = min(len(points), max(50_000, 2 * len(points) // _TYPICAL_NEIGHBORS))
    chosen = np.random.default_rng(0).choice(len(points), size, replace=False)
    return points[chosen], size / len(points)


def _probe(points: _Points, others: _Points) -> Iterator[NDArray[np.float64]]:
    """Squared distances from each of a few random points to `others`; inf to itself."""
    x, y, z = np.ascontiguousarray(others.T, dtype=np.float64)
    chosen = np.random.default_rng(1).choice(len(points), min(_PROBES, len(points)), replace=False)
    for probe in points[chosen]:
        with np.errstate(over="ignore"):
            squared = (x - probe[0]) ** 2 + (y - probe[1]) ** 2 + (z - probe[2]) ** 2
        squared[squared == 0] = np.inf
        yield squared
