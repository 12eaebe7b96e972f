"""Measure the signed change between two surveys, along the local normal."""

import argparse
from collections.abc import Mapping

from nearfield import tiled
from nearfield.cli import _job, _options
from nearfield.tiled._m3c2 import ATTRIBUTES

EPILOG = """\
This is M3C2 (Lague, Brodu and Leroux, 2013). The reference gives each point a
normal, and the points of both surveys in a cylinder along it are compared.

attributes:
  m3c2_distance     from the reference to IN; positive along the normal
  m3c2_lod          the level of detection, at 95%
  m3c2_significant  1 if the distance exceeds it
  m3c2_count, m3c2_reference_count    the points in the cylinder
  m3c2_spread, m3c2_reference_spread  their standard deviation along it
  normal

examples:
  nearfield m3c2 after.laz --reference before.laz -o change.laz --image change.png \\
      --normal-radius 2 --cylinder-radius 1 --max-distance 5
  nearfield m3c2 after/*.laz --reference before/*.laz -o change/ --workers 4 \\
      --normal-radius 2 --cylinder-radius 1 --max-distance 5 --classes 2
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _job.add_files(parser)
    parser.add_argument(
        "--reference",
        metavar="FILE",
        nargs="+",
        required=True,
        help="the earlier survey, or its tiles",
    )
    for flag, name, meaning in (
        ("--normal-radius", "R", "of the reference's points that give a normal"),
        ("--cylinder-radius", "R", "of the cylinder whose points are averaged"),
        (
            "--max-distance",
            "D",
            "how far the cylinder reaches to each side, and at least its radius",
        ),
    ):
        parser.add_argument(
            flag, metavar=name, type=_options.positive_number, required=True, help=meaning
        )
    parser.add_argument(
        "--core-points",
        metavar="FILE",
        nargs="+",
        default=[],
        help="measure at the points of these files, and write those (default: the inputs)",
    )
    parser.add_argument(
        "--registration-error",
        metavar="E",
        type=float,
        default=0.0,
        help="how well the surveys are aligned, which raises the level of detection (default: 0)",
    )
    _options.add_orientation(parser)
    _job.add_options(parser, colored_by="m3c2_distance")


def run(args: argparse.Namespace) -> None:
    names = "reference", "core_points", "normal_radius", "cylinder_radius", "max_distance"
    _job.run(
        args,
        tiled.m3c2,
        {name: getattr(args, name) for name in (*names, "registration_error", "orient")},
        adds=list(ATTRIBUTES.values()),
        color_by="m3c2_distance",
        lines={
            "measured": "{measured} points; the change is significant at {significant}",
            "distance": "mean {mean}, RMS {rms}, from {min} to {max}, in the file's units",
        },
        advise=lambda summary: _advice(summary.statistics, args.orient == "up"),
    )


def _advice(statistics: Mapping[str, float | None], points_up: bool) -> str | None:
    measured, steep = statistics["measured"] or 0, statistics["steep"] or 0
    if not measured:
        return "no cylinder holds points of both surveys; check that they overlap, and the lengths"
    if points_up and steep > measured / 100:
        return f"{steep:,} points lie on walls, where the sign is arbitrary without --orient X,Y,Z"
    return None
