"""The points that a tile needs from the others.

A margin of fixed width would either miss the neighbours of a stray point or, made wide enough for
it, hold the whole survey. So each point has a reach of its own, and only points that some query
could keep are taken.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearfield.tiled._search import nearest, nearest_distance
from nearfield.tiled._survey import Points, Survey, box_around, is_finite

#: Points by the number of their tile, each in their tile's order.
Margin: TypeAlias = dict[int, Points]
Results: TypeAlias = dict[str, NDArray[Any]]

#: Makes up for the rounding of a distance, in float32 too.
SLACK = 1 + 1e-6


class Joined(NamedTuple):
    """A tile amid its margin, in the survey's order, so that ties fall as they do in one run."""

    points: Points
    own: slice


def join(number: int, points: Points, margin: Margin) -> Joined:
    parts = margin | {number: points}
    start = sum(len(part) for other, part in margin.items() if other < number)
    whole = np.concatenate([parts[other] for other in sorted(parts)]) if margin else points
    return Joined(whole, slice(start, start + len(points)))


def other_inputs(survey: Survey, number: int) -> NDArray[np.intp]:
    return np.delete(np.arange(survey.num_inputs), number)


def with_radius_margin(survey: Survey, number: int, radius: float) -> Joined:
    points = survey.points(number)
    margin: Margin = {}
    if survey.num_inputs > 1:
        reach = np.where(is_finite(points), radius * SLACK, -1)
        for other, rows, near in _in_reach(survey, points, reach, other_inputs(survey, number)):
            limits = np.full(len(near), radius * SLACK)
            margin[other] = near[nearest_distance(survey, points[rows], near, limits) < np.inf]
    return join(number, points, margin)


def points_near(survey: Survey, queries: Points, reach: float, tiles: NDArray[np.intp]) -> Points:
    """At least the points of some tiles that are within reach of finite queries, in their order."""
    parts: Margin = {}
    for other, rows, near in _in_reach(survey, queries, np.full(len(queries), reach), tiles):
        # A stray query widens the box, which must not take in a whole survey.
        if sum(map(len, parts.values())) + len(near) > 4 * len(queries) and len(tiles) > 1:
            limits = np.full(len(near), reach)
            near = near[nearest_distance(survey, queries[rows], near, limits) < np.inf]
        parts[other] = near
    return np.concatenate([np.empty((0, 3)), *(parts[other] for other in sorted(parts))])


def nearest_margin(
    survey: Survey, queries: Points, bounds: NDArray[Any], k: int, tiles: NDArray[np.intp]
) -> tuple[Margin, NDArray[np.bool_]]:
    """What the tiles could add to each query's k nearest, and the queries that this concerns.

    `bounds` are distances that the k-th is known not to exceed.
    """
    reach = np.where(is_finite(queries), bounds.astype(np.float64) * SLACK, -1)
    margin: Margin = {}
    concerned = np.zeros(len(queries), bool)

    def tighten(rows: NDArray[np.intp], distances: NDArray[np.float64]) -> None:
        if distances.shape[1] == k:
            reach[rows] = np.minimum(reach[rows], distances[:, -1] * SLACK)

    for other, rows, near in _in_reach(survey, queries, reach, tiles):
        wanted = np.zeros(len(near), bool)
        for part, indices, distances in nearest(survey, near, queries[rows], k, reach[rows]):
            wanted[indices[indices >= 0]] = True
            concerned[rows[part]] |= indices[:, 0] >= 0
            tighten(rows[part], distances)
        margin[other] = near[wanted]
        # Tiles of fewer than k points only bound the search together.
        if len(rows := np.flatnonzero(reach == np.inf)):
            taken = np.concatenate(list(margin.values()))
            for part, _, distances in nearest(survey, taken, queries[rows], k):
                tighten(rows[part], distances)
    return margin, concerned


def over_nearest(
    survey: Survey,
    number: int,
    k: int,
    compute: Callable[[Points, Points], Results],
    limit: float = np.inf,
) -> Results:
    """`compute(points, queries)` for a tile's points, as if it had been given the whole survey.

    It may only depend on each query's k nearest within `limit`, and has to say how many "neighbors"
    it found, and the "reach" of the farthest. The first pass sees the tile alone. The second is for
    the points that other tiles have nearer neighbours for.
    """
    points = survey.points(number)
    results = compute(points, points)
    if survey.num_inputs == 1:
        return results
    bounds = np.where(results["neighbors"] < k, limit, results["reach"])
    margin, concerned = nearest_margin(survey, points, bounds, k, other_inputs(survey, number))
    if concerned.any():
        for name, values in compute(join(number, points, margin).points, points[concerned]).items():
            results[name][concerned] = values
    return results


def gaps(low: Points, high: Points, box: Points) -> NDArray[np.float64]:
    """From each of some boxes or points to one box. Infinite for a box that is inside out."""
    apart = np.maximum(np.maximum(low - box[1], box[0] - high), 0)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", apart, apart)))


def _in_reach(
    survey: Survey, queries: Points, reach: NDArray[np.float64], tiles: NDArray[np.intp]
) -> Iterator[tuple[int, NDArray[np.intp], Points]]:
    """Tile by tile, nearest first: the queries that reach its box, and its points around them.

    `reach` may shrink in between. It is negative for a query that is to find nothing.
    """
    boxes = survey.boxes()[tiles]
    apart = gaps(boxes[:, 0], boxes[:, 1], box_around(queries[reach >= 0]))
    for at in np.argsort(apart, kind="stable"):
        rows = np.flatnonzero(reach >= apart[at])
        if len(rows) == 0 or apart[at] == np.inf:
            return
        places = queries[rows]
        rows = rows[gaps(places, places, boxes[at]) <= reach[rows]]
        if len(rows) == 0:
            continue
        places, radii = queries[rows], reach[rows, None]
        around = np.array([(places - radii).min(axis=0), (places + radii).max(axis=0)])
        if len(near := survey.points_in(int(tiles[at]), around)):
            yield int(tiles[at]), rows, near
