"""Describe the shape around each point: planarity, normals and the like."""

import argparse

from nearfield import tiled
from nearfield._ops.features import DEFAULT_FEATURES, FEATURES
from nearfield.cli import _job, _options
from nearfield.cli._options import positive_number, whole_number

EPILOG = """\
features, from the eigenvalues l1 >= l2 >= l3 of the neighbours' covariance:
  linearity      (l1 - l2) / l1        surface_variation  l3 / sum(l)
  planarity      (l2 - l3) / l1        verticality        1 - |normal z|
  sphericity     l3 / l1               normal             the eigenvector of l3
  anisotropy     (l1 - l3) / l1        neighbors          how many there are
  omnivariance   cbrt(l1 * l2 * l3)    eigenvalues        only on request
  eigenentropy   -sum(l * ln(l))       reach              to the farthest; on request

examples:
  nearfield features scan.laz -o shapes.laz --image shapes.png
  nearfield features scan.laz -o normals.ply --radius 0.5 --features normal
  nearfield features tiles/*.laz -o shapes/ --workers 4
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _job.add_files(parser)
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--radius",
        metavar="R",
        type=positive_number,
        help="take all neighbours within R, in the file's units",
    )
    size.add_argument(
        "--k",
        metavar="K",
        type=whole_number(),
        help="take the K nearest points, the point itself included (default: 30); "
        "with --convention pdal, the K nearest others and the point (default: 10)",
    )
    parser.add_argument(
        "--features",
        metavar="A,B",
        type=_names,
        default=list(DEFAULT_FEATURES),
        help="which to write (default: all that are not only on request)",
    )
    parser.add_argument(
        "--convention",
        type=str.lower,
        choices=["cloudcompare", "pdal"],
        default="cloudcompare",
        help="whose formulas to use (default: %(default)s)",
    )
    parser.add_argument(
        "--min-neighbors",
        metavar="N",
        type=whole_number(),
        default=4,
        help="features are NaN with fewer (default: %(default)s)",
    )
    _options.add_orientation(parser)
    _job.add_options(parser, colored_by="planarity, or else the first feature")


def run(args: argparse.Namespace) -> None:
    is_pdal = args.convention == "pdal"
    k = None if args.radius else args.k or (10 if is_pdal else 30)
    if k is not None and k + is_pdal < args.min_neighbors:
        raise ValueError(f"--k {k} is below --min-neighbors {args.min_neighbors}: all would be NaN")
    _job.run(
        args,
        tiled.features,
        {
            "radius": args.radius,
            "k": k,
            "features": args.features,
            "convention": args.convention,
            "min_neighbors": args.min_neighbors,
            "orient": args.orient,
        },
        adds=args.features,
        color_by="planarity" if "planarity" in args.features else args.features[0],
        lines={
            "neighbors": "{neighbors} a point; points with too few, which get NaN: {too_few}",
            "radius": "{radius}" + (" on average" if k else "") + ", in the file's units",
        },
    )


def _names(text: str) -> list[str]:
    names = text.lower().replace("-", "_").replace(",", " ").split()
    for name in names or [text]:
        if name not in FEATURES:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(FEATURES)}")
    return names
