"""Keep fewer points, evenly spread, with their attributes."""

import argparse

from nearfield import tiled
from nearfield.cli import _job
from nearfield.cli._options import positive_number, whole_number

EPILOG = """\
The points that stay are not moved or averaged, and keep their order. Points that are marked as
noise all stay, and count for nothing.

examples:
  nearfield downsample scan.laz -o coarse.laz --voxel 0.5
  nearfield downsample scan.ply -o few.npy --count 4096
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _job.add_files(parser)
    amount = parser.add_mutually_exclusive_group(required=True)
    amount.add_argument(
        "--voxel",
        metavar="V",
        type=positive_number,
        help="keep the point nearest to the centroid of each cube of size V, in the file's units",
    )
    amount.add_argument(
        "--count",
        metavar="N",
        type=whole_number(),
        help="keep N points of all inputs together, by farthest point sampling",
    )
    _job.add_options(parser, colored_by="z")


def run(args: argparse.Namespace) -> None:
    by_voxel = {"voxel": "{voxel}, in the file's units"}
    _job.run(
        args,
        tiled.downsample,
        {"voxel": args.voxel, "count": args.count},
        adds=[],
        color_by="z",
        lines=by_voxel if args.voxel else {"sampled": "among {candidates} points"},
    )
