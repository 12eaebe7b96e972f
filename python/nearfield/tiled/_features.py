"""The `features` job."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

import nearfield as nf
from nearfield._ops.features import Convention, feature_list, viewpoint_of
from nearfield.io import PointCloud
from nearfield.io._classes import is_marked
from nearfield.tiled._job import Job, stand_in, with_originals
from nearfield.tiled._margin import Results, over_nearest, with_radius_margin
from nearfield.tiled._plan import PathLike, Paths, Tile
from nearfield.tiled._receipt import Written
from nearfield.tiled._run import RunOptions, start
from nearfield.tiled._search import batches
from nearfield.tiled._summary import Summary
from nearfield.tiled._survey import Points, Survey

_PAIRS_A_BATCH = 1 << 27


def features(
    inputs: Paths,
    output: PathLike,
    *,
    radius: float | None = None,
    k: int | None = None,
    features: str | Sequence[str] | None = None,
    convention: Convention = "cloudcompare",
    min_neighbors: int = 4,
    orient: Literal["up"] | ArrayLike = "up",
    **options: Unpack[RunOptions],
) -> Summary:
    """Adds `nf.geometric_features` to each point, with the reals in float32.

    The statistics are the mean number of "neighbors", the "radius" (with `k`, the mean distance to
    the farthest neighbour), and how many points have "too_few" neighbours.
    """
    names = feature_list(features)
    settings: dict[str, Any] = {
        "radius": radius,
        "k": k,
        "convention": convention,
        "min_neighbors": min_neighbors,
    }
    # This checks them before anything is read.
    empty = nf.geometric_features(np.empty((0, 3)), features=names, **settings)
    shapes = {name: empty[name].shape[1:] for name in names}
    viewpoint = viewpoint_of(orient)
    job = Job("features", settings | {"names": names, "to": viewpoint}, partial(_preview, shapes))
    with start(job, inputs, output, options) as run:
        if viewpoint is not None:
            settings["orient"] = run.survey.place(np.array(viewpoint))
        run.write(_write_tile, names, settings)
        return run.summary(
            neighbors=run.mean("neighbors", "searched"),
            radius=radius if k is None else run.mean("reach", "searched"),
            too_few=sum(run.tallies("too_few")),
        )


def _type_of(name: str) -> type[np.generic]:
    return np.int32 if name == "neighbors" else np.float32


def _preview(shapes: dict[str, tuple[int, ...]], cloud: PointCloud) -> Results:
    results = {name: stand_in(cloud, _type_of(name), *shape) for name, shape in shapes.items()}
    return with_originals(cloud, results)


def _write_tile(survey: Survey, tile: Tile, names: list[str], settings: dict[str, Any]) -> Written:
    compute = partial(_describe, survey, [*names, "neighbors", "reach"], settings)
    radius, k = settings["radius"], settings["k"]
    if k is None:
        points, own = with_radius_margin(survey, tile.number, radius)
        found = compute(points, points[own])
        del points
    else:
        k += settings["convention"] == "pdal"
        found = over_nearest(survey, tile.number, k, compute, np.inf if radius is None else radius)
    cloud = survey.cloud(tile)
    neighbors = found["neighbors"][~is_marked(cloud)]
    tallies = {
        "searched": int(np.count_nonzero(neighbors)),
        "neighbors": int(neighbors.sum(dtype=np.int64)),
        "reach": float(found["reach"].sum(dtype=np.float64)),
        "too_few": int(np.count_nonzero(neighbors < settings["min_neighbors"])),
    }
    results = with_originals(cloud, {name: found[name] for name in names})
    return survey.write(tile, cloud, results, tallies)


def _batch_size(settings: dict[str, Any], index: nf.SpatialIndex, probes: nf.Tensor) -> int:
    """A radius in the wrong unit would make one batch take hours."""
    counts = index.geometric_features(probes, features="neighbors", **settings)["neighbors"]
    return _PAIRS_A_BATCH // int(np.asarray(counts).max(initial=1))


def _describe(
    survey: Survey, names: list[str], settings: dict[str, Any], points: Points, queries: Points
) -> Results:
    results: Results = {}
    for rows, index, batch in batches(survey, points, queries, partial(_batch_size, settings)):
        for name, found in index.geometric_features(batch, features=names, **settings).items():
            if name not in results:
                results[name] = np.empty((len(queries), *found.shape[1:]), _type_of(name))
            results[name][rows] = np.asarray(found)
    return results
