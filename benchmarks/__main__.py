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
    args, rows, data = parse_arguments()
    if not data.is_published:
        print(f"The rows on scans run on {args.scan or 'a generated one'}. No time is quoted.\n")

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


def parse_arguments() -> tuple[argparse.Namespace, list[Row], Data]:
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
    parser.add_argument(
        "--scan", type=Path, metavar="FILE", help="a point cloud to run the rows on scans with"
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
    data = Data(args.data, args.scan)
    if args.record and not data.is_published:
        parser.error("--record needs the published scans: give --data, and no --scan")
    if args.scan:
        try:
            _ = data.stand_in
        except (OSError, ValueError) as error:
            parser.error(f"--scan: {error}")
    chosen = [row for row in ROWS if any(name in row.label for name in args.names or [""])]
    return args, chosen, data


if __name__ == "__main__":
    sys.exit(main())
