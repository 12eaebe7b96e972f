"""The `outliers` job."""

import math
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from nearfield.io import PointCloud
from nearfield.io._classes import NOISE_CLASS, is_marked
from nearfield.io._description import replaced_by
from nearfield.io._names import find_name
from nearfield.tiled._job import ORIGINAL, Job, no_results, stand_in, with_originals
from nearfield.tiled._margin import Results, over_nearest
from nearfield.tiled._plan import PathLike, Paths, Tile
from nearfield.tiled._receipt import Written
from nearfield.tiled._run import RunOptions, check_number, start
from nearfield.tiled._search import nearest
from nearfield.tiled._summary import Summary
from nearfield.tiled._survey import Points, Survey

_UNCLASSIFIED = (0, 1)


class _Spread(NamedTuple):
    size: int
    mean: float
    squares: float  # The sum of the squared differences from the mean.


def outliers(
    inputs: Paths,
    output: PathLike,
    *,
    k: int = 8,
    std_ratio: float = 2.0,
    remove: bool = False,
    **options: Unpack[RunOptions],
) -> Summary:
    """Gives isolated points the "classification" 7, or with `remove` leaves them out.

    A point's spacing is its mean distance to the k nearest others. It is an outlier if that exceeds
    the survey's mean by more than `std_ratio` standard deviations, or if it is not finite.

    If the survey has other classes than 0, 1 and 7, they are kept as "original_classification".
    Points that are marked as noise already stay as they are, with `remove` too.

    The statistics are the number of "outliers", and the "mean", "deviation" and "threshold" of the
    spacing.
    """
    check_number("outliers", "k", k, whole=True)
    check_number("outliers", "std_ratio", std_ratio)
    settings = {"k": k, "std_ratio": std_ratio, "remove": remove}
    job = Job("outliers", settings, no_results if remove else _preview, thins=remove)
    with start(job, inputs, output, options) as run:
        spreads = run.map("measuring", _measure_tile, run.plan.inputs, k)
        size = sum(spread.size for spread in spreads)
        mean = math.fsum(s.size * s.mean for s in spreads) / size if size else math.nan
        squares = math.fsum(s.squares + s.size * (s.mean - mean) ** 2 for s in spreads)
        deviation = math.sqrt(squares / max(size - 1, 1))
        # Where all spacings are equal, the mean's rounding must not make outliers of them.
        threshold = mean + max(std_ratio * deviation, 1e-12 * mean)
        # For all tiles or none, so that they go on having the same attributes.
        keeps = any(name.startswith(ORIGINAL) for scan in run.scans for name in scan.adds)
        run.write(_write_tile, threshold, remove, keeps)
        return run.summary(
            outliers=sum(run.tallies("outliers")),
            mean=mean,
            deviation=deviation,
            threshold=threshold,
        )


def _measure_tile(survey: Survey, tile: Tile, k: int) -> _Spread:
    # The nearest of all is the point itself, or one at the same place.
    spacing = over_nearest(survey, tile.number, k + 1, partial(_spacing, survey, k + 1))["spacing"]
    survey.store.put(f"spacing-{tile.number}", spacing)
    spacing = spacing[np.isfinite(spacing)]
    mean = float(spacing.mean()) if len(spacing) else 0.0
    return _Spread(len(spacing), mean, float(np.square(spacing - mean).sum()))


def _spacing(survey: Survey, k: int, points: Points, queries: Points) -> Results:
    spacing, reach = np.empty((2, len(queries)))
    neighbors = np.empty(len(queries), np.int32)
    for rows, indices, distances in nearest(survey, points, queries, k):
        distances = np.where(indices >= 0, distances, 0)
        found = np.count_nonzero(indices >= 0, axis=1)
        spacing[rows] = np.where(
            found > 0, distances.sum(axis=1) / np.maximum(found - 1, 1), np.nan
        )
        neighbors[rows], reach[rows] = found, distances[:, -1]
    return {"spacing": spacing, "neighbors": neighbors, "reach": reach}


def _classes(cloud: PointCloud) -> tuple[str, NDArray[Any]]:
    name = find_name(cloud.attributes, "classification") or "classification"
    classes = cloud.attributes.get(name, stand_in(cloud, np.uint8))
    if classes.ndim != 1 or classes.dtype.kind not in "iuf":
        raise ValueError(
            f"{cloud.source}: {name} must be one number a point to mark outliers in it"
        )
    return name, classes


def _preview(cloud: PointCloud) -> Results:
    name, classes = _classes(cloud)
    is_safe = np.isin(classes, (*_UNCLASSIFIED, NOISE_CLASS))
    if earlier := find_name(cloud.attributes, ORIGINAL + "classification"):
        is_safe |= cloud.attributes[earlier].shape == classes.shape and (
            cloud.attributes[earlier] == classes
        )
    has_twin = len(replaced_by(cloud.attributes, {name: classes})) > 1
    results = {name: classes}
    return results if is_safe.all() and not has_twin else with_originals(cloud, results)


def _write_tile(survey: Survey, tile: Tile, threshold: float, remove: bool, keeps: bool) -> Written:
    cloud = survey.cloud(tile)
    is_outlier = ~(survey.store.get(f"spacing-{tile.number}") <= threshold) & ~is_marked(cloud)
    tallies = {"outliers": int(np.count_nonzero(is_outlier))}
    if remove:
        return survey.write(tile, cloud.select(~is_outlier), {}, tallies)
    name, classes = _classes(cloud)
    results = {name: np.where(is_outlier, classes.dtype.type(NOISE_CLASS), classes)}
    return survey.write(tile, cloud, with_originals(cloud, results) if keeps else results, tallies)
