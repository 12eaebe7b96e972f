"""The `distance` job."""

from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from nearfield.io import PointCloud
from nearfield.io._names import Columns
from nearfield.tiled._job import Job, stand_in, with_originals
from nearfield.tiled._margin import SLACK, gaps, nearest_margin
from nearfield.tiled._plan import PathLike, Paths, Tile
from nearfield.tiled._receipt import Written
from nearfield.tiled._run import RunOptions, start
from nearfield.tiled._search import nearest_distance
from nearfield.tiled._summary import Summary
from nearfield.tiled._survey import Survey, is_finite

_FIRST_MARGIN = 0.05  # Of a tile's longest side.


def distance(
    inputs: Paths, output: PathLike, *, reference: Paths, **options: Unpack[RunOptions]
) -> Summary:
    """Adds each point's "distance" to the nearest point of the reference, in float32.

    The reference is one file, or the tiles of another survey, and has no file in common with the
    inputs. A point that is not finite, or is marked as noise, gets NaN. The statistics are the
    distances' "mean", "rms" and "max".
    """
    with start(Job("distance", {}, _preview), inputs, output, options, reference) as run:
        if not any(run.scans[tile.number].finite for tile in run.plan.references):
            raise ValueError("the reference has no points to measure a distance to")
        run.write(_write_tile)
        mean_square = run.mean("squares", "measured")
        return run.summary(
            mean=run.mean("sum", "measured"),
            rms=None if mean_square is None else mean_square**0.5,
            max=max(run.tallies("max"), default=None),
        )


def _preview(cloud: PointCloud) -> Columns:
    return with_originals(cloud, {"distance": stand_in(cloud, np.float32)})


def _write_tile(survey: Survey, tile: Tile) -> Written:
    distances = _distances(survey, tile.number)
    measured = distances[~np.isnan(distances)]
    tallies = {
        "measured": len(measured),
        "sum": float(measured.sum()),
        "squares": float(np.square(measured).sum()),
        "max": float(measured.max(initial=-np.inf)),
    }
    cloud = survey.cloud(tile)
    results = with_originals(cloud, {"distance": distances.astype(np.float32)})
    return survey.write(tile, cloud, results, tallies)


def _distances(survey: Survey, number: int) -> NDArray[np.float64]:
    """First to the reference around the tile, and then for those that reach further to the rest."""
    points, boxes = survey.points(number), survey.boxes()
    references = np.arange(survey.num_inputs, len(boxes))
    distances = np.where(is_finite(points), np.inf, np.nan)
    low, high = boxes[number]
    if not (low <= high).all():
        return distances
    width = _FIRST_MARGIN * (high - low).max()
    around = np.array([low - width, high + width])
    for other in references[gaps(boxes[references, 0], boxes[references, 1], around) == 0]:
        near = survey.points_in(int(other), around)
        distances = np.minimum(distances, nearest_distance(survey, near, points))

    rows = np.flatnonzero(distances * SLACK >= width)
    margin, concerned = nearest_margin(survey, points[rows], distances[rows], 1, references)
    if len(rows := rows[concerned]):
        further = nearest_distance(survey, np.concatenate(list(margin.values())), points[rows])
        distances[rows] = np.minimum(distances[rows], further)
    return distances
