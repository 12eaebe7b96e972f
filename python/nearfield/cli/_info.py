"""Say what files hold: points, bounds, density, CRS, attributes and classes."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nearfield.cli import _options
from nearfield.cli._report import points, report
from nearfield.io import read_chunks
from nearfield.io._formats import is_table
from nearfield.io._inventory import Inventory
from nearfield.io._selection import Selection

EPILOG = """\
The figures come from the points themselves, and not from a file's header.

examples:
  nearfield info scan.laz
  nearfield info tiles/*.laz --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help=_options.ANY_INPUT)
    parser.add_argument("--json", action="store_true", help="print it as JSON")
    _options.add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    has_table = any(map(is_table, args.files))
    selection, files = Selection(args.classes, args.bounds), []
    for path in args.files:
        # Without any table, reading says that the option is wrong.
        columns = args.columns if is_table(path) or not has_table else None
        chunks = read_chunks(path, encoding=args.encoding, columns=columns)
        files.append(_as_json(path, Inventory.of(map(selection.apply, chunks))))
        if not args.json:
            print(end="\n" if len(files) > 1 else "")
            _print(files[-1])
    if args.json:
        print(json.dumps({"command": "info", "files": files}, indent=2))


def _as_json(path: Path, found: Inventory) -> dict[str, Any]:
    bounds = {end: [getattr(axis, end) for axis in found.axes] for end in ("min", "max")}
    classes = sorted((found.classes or {}).items(), key=lambda x: (isinstance(x[0], str), x[0]))
    return {
        "input": str(path),
        "points": found.points,
        "not_finite": found.not_finite,
        "bounds": bounds if found.points > found.not_finite else None,
        "density": found.density(),
        "crs": found.system.name,
        "unit": found.system.unit and found.system.unit.name,
        "height_unit": found.system.height_unit and found.system.height_unit.name,
        "attributes": {name: asdict(attribute) for name, attribute in found.attributes.items()},
        "classes": {str(value): count for value, count in classes},
    }


def _print(file: dict[str, Any]) -> None:
    lost = f", of which {file['not_finite']:,} are not finite" if file["not_finite"] else ""
    report("input", f"{file['input']}: {points(file['points'])}{lost}")
    if bounds := file["bounds"]:
        for axis, low, high in zip("xyz", bounds["min"], bounds["max"], strict=True):
            report(axis, f"{low:.10g} to {high:.10g}")
    if file["density"] is not None:
        report(
            "density", f"{file['density']:.4g} a square {file['unit'] or 'unit'} of those bounds"
        )
    units = [
        f"{key.replace('_', ' ')}: {file[key]}" for key in ("unit", "height_unit") if file[key]
    ]
    report("crs", _shown("; ".join([file["crs"] or "not named", *units])))
    for name, values in file["attributes"].items():
        width = f" x {values['width']}" if values["width"] != 1 else ""
        span = "" if values["min"] is None else f", {values['min']:.10g} to {values['max']:.10g}"
        report("attribute", f"{_shown(name)}: {values['type']}{width}{span}")
    for value, count in file["classes"].items():
        report("class", f"{_shown(value)}: {points(count)}")


def _shown(text: str) -> str:
    """A file's own words must not steer the terminal."""
    return text if text.isprintable() else repr(text)
