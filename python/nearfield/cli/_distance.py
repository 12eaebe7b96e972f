"""Measure how far each point is from another scan."""

import argparse

from nearfield import tiled
from nearfield.cli import _job

EPILOG = """\
Each point gets the attribute "distance": how far the nearest point of the
reference is. Scans in different coordinate systems are refused.

examples:
  nearfield distance after.laz -o change.laz --reference before.laz --image change.png
  nearfield distance after/*.laz -o change/ --reference before/*.laz --workers 4
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _job.add_files(parser)
    parser.add_argument(
        "--reference",
        metavar="FILE",
        nargs="+",
        required=True,
        help="the scan to measure to, or its tiles",
    )
    _job.add_options(parser, colored_by="distance")


def run(args: argparse.Namespace) -> None:
    _job.run(
        args,
        tiled.distance,
        {"reference": args.reference},
        adds=["distance"],
        color_by="distance",
        lines={"distance": "mean {mean}, RMS {rms}, at most {max}, in the file's units"},
    )
