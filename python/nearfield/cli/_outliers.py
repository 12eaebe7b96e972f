"""Mark or remove points that lie far from their neighbours."""

import argparse

from nearfield import tiled
from nearfield.cli import _job
from nearfield.cli._options import positive_number, whole_number

EPILOG = """\
A point's spacing is its mean distance to its K nearest neighbours. It is an
outlier if that is more than S standard deviations above the mean of all inputs,
or if it is not finite. Outliers get classification 7, which is LAS's noise,
and the classes from before stay as original_classification. No command counts
points of class 7 or 18, or withheld ones, among any point's neighbours.

examples:
  nearfield outliers scan.laz -o marked.laz --image marked.png
  nearfield outliers scan.ply -o clean.ply --remove --k 16 --std-ratio 3
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _job.add_files(parser)
    parser.add_argument(
        "--k",
        metavar="K",
        type=whole_number(),
        default=8,
        help="neighbours of each point (default: %(default)s)",
    )
    parser.add_argument(
        "--std-ratio",
        metavar="S",
        type=positive_number,
        default=2,
        help="a higher one finds fewer outliers (default: %(default)s)",
    )
    parser.add_argument(
        "--remove", action="store_true", help="leave outliers out instead of marking them"
    )
    _job.add_options(parser, colored_by="classification, or with --remove z")


def run(args: argparse.Namespace) -> None:
    fate = "removed" if args.remove else "marked as class 7"
    _job.run(
        args,
        tiled.outliers,
        {"k": args.k, "std_ratio": args.std_ratio, "remove": args.remove},
        adds=[] if args.remove else ["classification"],
        color_by="z" if args.remove else "classification",
        lines={
            "spacing": "{mean} on average, deviation {deviation}, in the file's units",
            "outliers": f"{{outliers}} {fate}, with a spacing above {{threshold}}",
        },
    )
