"""Search and convolve a scan, and draw its edges and relief."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import nearfield as nf
from nearfield.cli import _options
from nearfield.cli._offsets import centroid_offsets, find_neighbors
from nearfield.cli._png import check_png_path, write_png
from nearfield.cli._report import report
from nearfield.cli._scene import make_scene
from nearfield.cli._spacing import distinct_finite, estimate_pairs, pick_radius
from nearfield.io import PointCloud, read
from nearfield.io._classes import is_marked
from nearfield.io._crs import check_is_measurable, system_of
from nearfield.io._selection import Selection

_Points = NDArray[np.floating[Any]]
_T = TypeVar("_T")

_BYTES_PER_PAIR = 8  # An index, and as much again for the kernels' scratch.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        type=Path,
        help=f"{_options.ANY_INPUT} (default: a generated scene)",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="PNG",
        type=Path,
        default=Path("nearfield-demo.png"),
        help="the picture to write (default: %(default)s)",
    )
    parser.add_argument(
        "--radius",
        metavar="R",
        type=_options.positive_number,
        help="search radius in the file's units (default: from the point spacing)",
    )
    _options.add_file_options(parser)
    _options.add_device_options(parser)


def run(args: argparse.Namespace) -> None:
    check_png_path(args.output, overwrite=args.overwrite)
    from nearfield.cli._relief import LEGEND, draw  # It needs Matplotlib.

    device = _options.apply_device_options(args)
    info = nf.device_info(device)

    cloud, took = _timed(lambda: _load(args, has_float64=info["float64"]))
    cloud = Selection(args.classes, args.bounds).apply(cloud)
    system = system_of(cloud)
    check_is_measurable(args.file, system)
    loaded = cloud.points
    points = distinct_finite(loaded[~is_marked(cloud)])
    del cloud
    if len(points) < 2:
        raise ValueError(f"{args.file}: the demo needs two distinct points, got {len(points)}")
    report("device", f"{device} ({info['name']}), {info['kernels']} kernels")
    report("input", f"{args.file or 'generated scene'}: {len(loaded):,} points in {took}")
    if len(points) < len(loaded):
        report("", f"{len(points):,} used; the others are repeats, noise or not finite")
    if str(system):
        report("crs", str(system))

    radius = args.radius or pick_radius(points)
    report("radius", f"{radius:g}" + ("" if args.radius else ", from the point spacing"))
    pairs = estimate_pairs(points, radius) if args.radius else 0
    if pairs * _BYTES_PER_PAIR > info["memory"]:
        raise ValueError(
            f"--radius {radius:g} gives about {pairs:.1e} pairs, too many for the memory of "
            f"{device}; try {pick_radius(points):g}"
        )

    offsets = _search_and_convolve(points, radius, device)
    unit = system.unit and system.unit.name
    _, took = _timed(
        lambda: write_png(
            args.output, draw(points, offsets, radius, unit), overwrite=args.overwrite
        )
    )
    report("picture", f"{args.output} in {took}")
    report("", LEGEND)


def _load(args: argparse.Namespace, *, has_float64: bool) -> PointCloud:
    if args.file is None:
        return PointCloud(make_scene())
    dtype = None if has_float64 else np.float32
    return read(args.file, dtype=dtype, encoding=args.encoding, columns=args.columns)


def _search_and_convolve(points: _Points, radius: float, device: str) -> NDArray[np.float32]:
    # A first call starts threads and loads kernels, which is not what the times should show.
    few = nf.asarray(points[:256], device=device)
    centroid_offsets(few, find_neighbors(few, radius), radius)

    cloud = nf.asarray(points, device=device)
    neighbors, took = _timed(lambda: find_neighbors(cloud, radius), device)
    pairs = neighbors.indices.shape[0]
    report("search", f"{pairs:,} pairs, {pairs / len(points):.1f} a point, in {took}")
    offsets, took = _timed(lambda: centroid_offsets(cloud, neighbors, radius), device)
    report("convolve", f"2x2x2 filter, offsets from the neighbours' centroid, in {took}")
    return np.asarray(offsets.numpy())


def _timed(work: Callable[[], _T], device: str = "cpu") -> tuple[_T, str]:
    nf.synchronize(device)
    start = time.perf_counter()
    result = work()
    nf.synchronize(device)
    return result, f"{(time.perf_counter() - start) * 1e3:,.1f} ms"
