"""The `m3c2` job."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

import nearfield as nf
from nearfield._ops.features import viewpoint_of
from nearfield.io import PointCloud
from nearfield.io._names import Columns
from nearfield.tiled._job import Job, stand_in, with_originals
from nearfield.tiled._margin import SLACK, points_near
from nearfield.tiled._plan import PathLike, Paths, Tile
from nearfield.tiled._receipt import Written
from nearfield.tiled._run import RunOptions, start
from nearfield.tiled._summary import Summary
from nearfield.tiled._survey import Points, Survey, is_finite

_MOST_CORE_POINTS = 1 << 20  # Of one call, which bounds its memory and lets progress in.
_STEEP = 0.1  # The z of a normal.
_TYPES = {
    **{"distance": np.float32, "lod": np.float32, "significant": np.uint8},
    **{"count": np.int32, "reference_count": np.int32},
    **{"spread": np.float32, "reference_spread": np.float32, "normal": np.float32},
}
#: By the names of `nf.m3c2`'s results.
ATTRIBUTES = {name: name if name == "normal" else f"m3c2_{name}" for name in _TYPES}


def m3c2(
    inputs: Paths,
    output: PathLike,
    *,
    reference: Paths,
    normal_radius: float,
    cylinder_radius: float,
    max_distance: float,
    core_points: Paths = (),
    orient: Literal["up"] | ArrayLike = "up",
    registration_error: float = 0.0,
    **options: Unpack[RunOptions],
) -> Summary:
    """Adds the results of `nf.m3c2`: "normal", and the others with "m3c2_" in front of their names.

    The reference is one file, or the tiles of another survey, and has no file in common with the
    inputs. With files of `core_points`, the outputs are those files with the results, and not the
    inputs. They may be files of either survey.

    The statistics are how many core points were "measured", how many of those are "significant",
    how many have a "steep" normal, whose sign is in doubt without a viewpoint, and the
    distances' "mean", "rms", "min" and "max".
    """
    settings: dict[str, Any] = {
        "normal_radius": normal_radius,
        "cylinder_radius": cylinder_radius,
        "max_distance": max_distance,
        "registration_error": registration_error,
    }
    nf.m3c2(np.empty((0, 3)), np.empty((0, 3)), **settings)  # Checks them before anything is read.
    viewpoint = viewpoint_of(orient, "m3c2")
    job = Job("m3c2", settings | {"to": viewpoint}, _preview)
    with start(job, inputs, output, options, reference, core_points) as run:
        surveys = []
        for name, tiles in (
            ("inputs have", run.plan.compared),
            ("reference has", run.plan.references),
        ):
            if not any(run.scans[tile.number].finite for tile in tiles):
                raise ValueError(f"the {name} no points to compare")
            surveys.append(range(tiles[0].number, tiles[-1].number + 1))
        if viewpoint is not None:
            settings["orient"] = run.survey.place(np.array(viewpoint))
        run.write(_write_tile, surveys, settings)
        mean_square = run.mean("squares", "measured")
        return run.summary(
            measured=sum(run.tallies("measured")),
            significant=sum(run.tallies("significant")),
            steep=sum(run.tallies("steep")),
            mean=run.mean("sum", "measured"),
            rms=None if mean_square is None else mean_square**0.5,
            min=min(run.tallies("min")),
            max=max(run.tallies("max")),
        )


def _shape_of(name: str) -> tuple[int, ...]:
    return (3,) if name == "normal" else ()


def _preview(cloud: PointCloud) -> Columns:
    results = {ATTRIBUTES[n]: stand_in(cloud, dtype, *_shape_of(n)) for n, dtype in _TYPES.items()}
    return with_originals(cloud, results)


def _write_tile(
    survey: Survey, tile: Tile, surveys: list[range], settings: dict[str, Any]
) -> Written:
    found = _compare(survey, survey.points(tile.number), surveys, settings)
    measured = found["distance"][~np.isnan(found["distance"])].astype(np.float64)
    tallies = {
        "measured": len(measured),
        "significant": int(np.count_nonzero(found["significant"])),
        "steep": int(np.count_nonzero(abs(found["normal"][:, 2]) < _STEEP)),
        "sum": float(measured.sum()),
        "squares": float(np.square(measured).sum()),
        "min": float(measured.min(initial=np.inf)),
        "max": float(measured.max(initial=-np.inf)),
    }
    cloud = survey.cloud(tile)
    results = with_originals(cloud, {ATTRIBUTES[name]: found[name] for name in found})
    return survey.write(tile, cloud, results, tallies)


def _compare(
    survey: Survey, cores: Points, surveys: list[range], settings: dict[str, Any]
) -> Columns:
    radius = settings["cylinder_radius"]
    cylinder = math.hypot(radius, max(settings["max_distance"], radius))
    reaches = cylinder * SLACK, max(cylinder, settings["normal_radius"]) * SLACK
    results: Columns = {
        name: np.full((len(cores), *_shape_of(name)), np.nan if dtype is np.float32 else 0, dtype)
        for name, dtype in _TYPES.items()
    }
    done = 0
    for rows in _patches(cores, np.flatnonzero(is_finite(cores))):
        survey.report("comparing", done, len(cores))
        places = cores[rows]
        near = [
            survey.to_device(points_near(survey, places, reach, np.array(tiles)))
            for tiles, reach in zip(surveys, reaches, strict=True)
        ]
        found = nf.m3c2(*near, core_points=survey.to_device(places), **settings)
        for name, values in results.items():
            values[rows] = np.asarray(found[name])
        done += len(rows)
    return results


def _patches(points: Points, rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """The rows in groups that each lie close together, by halving along the widest axis."""
    if len(rows) <= _MOST_CORE_POINTS:
        yield rows
        return
    low, high = np.percentile(points[rows[:: len(rows) // 1000 + 1]], [10, 90], axis=0)
    order = np.argpartition(points[rows, np.argmax(high - low)], len(rows) // 2)
    for half in np.split(rows[order], [len(rows) // 2]):
        yield from _patches(points, np.sort(half))
