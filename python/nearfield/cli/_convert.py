"""Write one or several files as one, in any format."""

import argparse

import nearfield as nf
from nearfield import tiled
from nearfield.cli import _options
from nearfield.cli._progress import showing_progress
from nearfield.cli._report import print_json, print_summary
from nearfield.io import _laz_threads

EPILOG = """\
The output has the points of all inputs in their order, with every attribute.
Nothing is reprojected, so inputs in different coordinate systems are refused.

examples:
  nearfield convert scan.e57 -o scan.laz
  nearfield convert tiles/*.laz -o ground.ply --classes 2 --bounds 0,0,500,500
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="IN", nargs="+", help=_options.ANY_INPUT)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help=_options.ANY_OUTPUT)
    _options.add_file_options(parser)
    _options.add_summary_options(parser)


def run(args: argparse.Namespace) -> None:
    names = "overwrite", "encoding", "columns", "classes", "bounds"
    _laz_threads.allow(nf.get_num_threads())
    with showing_progress(quiet=args.quiet) as progress:
        options = {name: getattr(args, name) for name in names}
        summary = tiled.convert(args.inputs, args.output, progress=progress, **options)
    if args.json:
        print_json(args.command, summary, None)
    elif not args.quiet:
        print_summary(summary, {}, None)
