"""What the commands from files to files share: their options, and how they run."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nearfield as nf
from nearfield._devices import pick_device
from nearfield.cli import _options
from nearfield.cli._cluster import dask_client
from nearfield.cli._progress import showing_progress
from nearfield.cli._report import print_json, print_summary, report
from nearfield.cli._result_picture import Picture
from nearfield.io import _laz_threads
from nearfield.tiled import Summary
from nearfield.tiled._plan import make_plan


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="IN",
        nargs="+",
        help=f"{_options.ANY_INPUT}; several are the tiles of one survey",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help=f"{_options.ANY_OUTPUT}, or a folder, in which outputs take the inputs' names",
    )
    _options.add_file_options(parser)


def add_options(parser: argparse.ArgumentParser, *, colored_by: str) -> None:
    shown = parser.add_argument_group("reporting")
    shown.add_argument("--image", metavar="PNG", type=Path, help="also draw the result")
    shown.add_argument(
        "--color-by",
        metavar="NAME",
        help=f"the picture's attribute, or x, y or z (default: {colored_by})",
    )
    _options.add_summary_options(shown)

    running = parser.add_argument_group("running")
    _options.add_device_options(running)
    cluster = running.add_mutually_exclusive_group()
    cluster.add_argument(
        "--workers",
        metavar="N",
        type=_options.whole_number(1024),
        help="share the inputs among N processes here, which share the cores",
    )
    cluster.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="share them among the workers of a Dask cluster, which must see the same files",
    )
    running.add_argument(
        "--skip-existing",
        action="store_true",
        help="keep the outputs of the same inputs and options, to resume an interrupted run",
    )


def run(
    args: argparse.Namespace,
    job: Callable[..., Summary],
    settings: Mapping[str, Any],
    *,
    adds: Sequence[str],
    color_by: str,
    lines: Mapping[str, str],
    advise: Callable[[Summary], str | None] = lambda summary: None,
) -> None:
    """`adds` are the job's attributes, and `lines` are templates for its statistics, by label."""
    # Mistakes show before a cluster starts.
    names = "overwrite", "skip_existing", "encoding", "columns", "classes", "bounds"
    options = {name: getattr(args, name) for name in names}
    reference, core_points = settings.get("reference", ()), settings.get("core_points", ())
    plan = make_plan(args.inputs, args.output, reference, options, core_points)
    picture = None
    if args.image is not None:
        picture = Picture(args.image, args.color_by or color_by, plan, options)
        if args.color_by is not None:
            picture.check_color_name(adds)
    elif args.color_by is not None:
        raise ValueError("--color-by needs --image")
    if args.scheduler is None:
        pick_device(args.device)

    workers = args.workers and min(args.workers, len(plan.tiles))
    threads = args.threads
    if args.scheduler is None:
        threads = threads or max(nf.get_num_threads() // (workers or 1), 1)
        _laz_threads.allow(threads)
    with showing_progress(quiet=args.quiet) as progress:
        with dask_client(workers, args.scheduler, threads) as client:
            summary = job(
                args.inputs,
                args.output,
                **settings,
                **options,
                executor=client,
                device=args.device,
                threads=threads,
                progress=progress,
            )
        legend = None if picture is None else picture.draw(summary, progress)

    if args.json:
        print_json(args.command, summary, args.image)
    elif not args.quiet:
        print_summary(summary, lines, legend and f"{args.image}: {legend}")
        if advice := advise(summary):
            report("note", advice)
