"""The `downsample` job."""

from typing import Unpack

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from nearfield.io._classes import is_marked
from nearfield.tiled._job import Job
from nearfield.tiled._margin import with_radius_margin
from nearfield.tiled._plan import PathLike, Paths, Tile
from nearfield.tiled._receipt import Written
from nearfield.tiled._run import Run, RunOptions, check_number, start
from nearfield.tiled._summary import Summary
from nearfield.tiled._survey import Points, Survey, is_finite

# Each pick depends on all earlier ones, so one worker has to hold all candidates.
_LEAST_CANDIDATES = 4_000_000
_CANDIDATES_PER_PICK = 8


def downsample(
    inputs: Paths,
    output: PathLike,
    *,
    voxel: float | None = None,
    count: int | None = None,
    **options: Unpack[RunOptions],
) -> Summary:
    """Keeps some of the finite points as they are, in their order.

    Points that are marked as noise all stay, and count for nothing.

    Args:
        voxel: Keeps the point nearest to the centroid of each cube of this size. The cubes' corners
            lie on multiples of it, as in `nf.voxelize` on float64. The one statistic is that
            "voxel".
        count: Keeps so many points of the whole survey, or all if there are fewer, by farthest
            point sampling. It picks among an even share of about 4 million of them, or 8 * `count`
            if that is more. The one statistic is the number of those "candidates".
    """
    if (voxel is None) == (count is None):
        raise ValueError("tiled.downsample: exactly one of voxel and count must be given")
    if count is None:
        check_number("downsample", "voxel", voxel)
    else:
        check_number("downsample", "count", count, whole=True)
    job = Job("downsample", {"voxel": voxel, "count": count}, thins=True)
    with start(job, inputs, output, options) as run:
        if voxel is not None:
            run.write(_write_voxels, voxel, _first_cell(run, voxel))
            return run.summary(voxel=voxel)
        (candidates,) = run.map("sampling", _sample, run.plan.inputs[:1], count, _share(run, count))
        run.write(_write_samples)
        return run.summary(candidates=candidates)


def _first_cell(run: Run, voxel: float) -> Points:
    """One for the whole survey, and near it, since cells have 32-bit coordinates."""
    low, high = run.box if np.isfinite(run.box).all() else np.zeros((2, 3))
    width = (high - low).max()
    if width / voxel >= 2**31 - 256:
        raise ValueError(f"a voxel of {voxel:g} is too small for points that span {width:g}")
    return np.asarray(np.floor(low * (1 / voxel)))


def _write_voxels(survey: Survey, tile: Tile, voxel: float, first_cell: Points) -> Written:
    # A cube's diagonal is shorter than this, so the margin completes every cube of the tile.
    points, own = with_radius_margin(survey, tile.number, 2 * voxel)
    survey.report("sampling", 0, None)
    # Cells are found before anything is moved, which would round points on a face to either side.
    cells = (points if survey.origin is None else points + survey.origin) * (1 / voxel)
    np.floor(cells, out=cells)
    cells -= first_cell
    kept = _central_points(survey, points, cells)
    return _write_kept(survey, tile, kept[(kept >= own.start) & (kept < own.stop)] - own.start)


def _write_kept(survey: Survey, tile: Tile, kept: NDArray[np.intp]) -> Written:
    cloud = survey.cloud(tile)
    stays = is_marked(cloud)
    stays[kept] = True
    return survey.write(tile, cloud.select(np.flatnonzero(stays)), {}, {})


def _central_points(survey: Survey, points: Points, cells: Points) -> NDArray[np.intp]:
    """For each voxel, the first of the points that are nearest to its centroid."""
    voxels = nf.voxelize(survey.to_device(cells), 1.0)
    members, splits = np.asarray(voxels.indices), np.asarray(voxels.splits)
    if len(members) == 0:
        return members
    starts, sizes = splits[:-1], np.diff(splits)
    squared = np.zeros(len(members))
    for axis in points.T:
        # From each voxel's first point, so that two points tie exactly, and the first one wins.
        offsets = axis[members] - np.repeat(axis[members[starts]], sizes)
        sums = np.asarray(nf.ragged_sum(survey.to_device(offsets), voxels.splits))
        squared += np.square(offsets - np.repeat(sums / sizes, sizes))
    nearest = np.flatnonzero(squared == np.repeat(np.minimum.reduceat(squared, starts), sizes))
    return np.asarray(members[nearest[np.searchsorted(nearest, starts)]])


def _share(run: Run, count: int | None) -> float:
    wanted = max(_LEAST_CANDIDATES, _CANDIDATES_PER_PICK * (count or 0))
    return wanted / max(sum(scan.finite for scan in run.scans), 1)


def _sample(survey: Survey, _: Tile, count: int, share: float) -> int:
    """Leaves each tile's picks in the store, and returns the number of candidates."""
    survey.report("sampling", 0, None)
    rows, parts, seen = [], [], 0
    for number in range(survey.num_inputs):
        points = survey.points(number)
        finite = np.flatnonzero(is_finite(points))
        rows.append(finite[_is_candidate(seen, len(finite), share)])
        parts.append(points[rows[-1]])
        seen += len(finite)
    candidates = np.concatenate(parts)
    picked = np.full(len(candidates), count >= len(candidates))
    if count < len(candidates):
        picked[np.asarray(nf.farthest_point_sample(survey.to_device(candidates), count))] = True
    ends = np.cumsum([len(part) for part in rows])
    for number, chosen in enumerate(np.split(picked, ends[:-1])):
        survey.store.put(f"picks-{number}", rows[number][chosen])
    return len(candidates)


def _is_candidate(first: int, count: int, share: float) -> NDArray[np.bool_]:
    """By multiples of the golden ratio, which no scanner's lines or beams fall in step with."""
    turns = np.arange(first, first + count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(turns <= np.uint64(min(int(share * 2**64), 2**64 - 1)))


def _write_samples(survey: Survey, tile: Tile) -> Written:
    return _write_kept(survey, tile, survey.store.get(f"picks-{tile.number}"))
