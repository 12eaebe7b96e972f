"""Times each workload, checks the result, and prints it beside its peer and target."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import nearfield as nf
from benchmarks import report, results
from benchmarks.case import Row
from benchmarks.data import Data
from benchmarks.device import open_device
from benchmarks.measure import Result, measure
from benchmarks.operators import ROWS
from benchmarks.publish import publish
from nearfield import _core


def main() -> int:
    args, rows = parse_arguments()
    data = Data(args.data)
    if not data.targets:
        print(f"No peers or targets: {args.data} has no bench/targets.csv.\n")

    measured: list[Result] = []
    for name in args.device or nf.devices():
        if args.portable:
            _core.use_kernels(name, "portable")
        device = open_device(name)
        print(report.heading(device), flush=True)
        for row in rows:
            measured.append(measure(row, device, data, args.repeat, args.baseline))
            print(report.line(measured[-1], device), flush=True)
            if args.json:  # After every row, so that an interrupted run keeps what it measured.
                args.json.write_text(json.dumps([asdict(r) for r in measured], indent=1) + "\n")
        print()
    if args.record:
        results.update(measured)
        publish()
    return int(any(result.wrong for result in measured))


def parse_arguments() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="only rows containing one of these"
    )
    parser.add_argument(
        "--device",
        action="append",
        type=lambda name: name if name == "cpu" or ":" in name else f"{name}:0",
        choices=nf.devices(),
        help="may be repeated (default: every device)",
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("../shared"),
        metavar="DIR",
        help="holds data/scans.npz and bench/targets.csv (default: %(default)s)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument(
        "--record", action="store_true", help="put them in results.csv and docs/performance.md"
    )
    parser.add_argument(
        "--no-baseline", dest="baseline", action="store_false", help="skip the baselines"
    )
    parser.add_argument(
        "--portable", action="store_true", help="time the portable kernels, not the tuned ones"
    )
    parser.add_argument(
        "--repeat", type=int, metavar="N", help="timed calls (default: 3 to 100, about a second)"
    )
    args = parser.parse_args()

    if args.repeat is not None and args.repeat < 1:
        parser.error(f"--repeat must be at least 1, got {args.repeat}")
    for name in args.names:
        if not any(name in row.label for row in ROWS):
            parser.error(f"no row contains {name!r}: {', '.join(row.label for row in ROWS)}")
    return args, [row for row in ROWS if any(name in row.label for name in args.names or [""])]


if __name__ == "__main__":
    sys.exit(main())
