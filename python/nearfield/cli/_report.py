"""A job's summary, for people or for programs."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from nearfield.tiled import Summary


def report(label: str, text: str) -> None:
    print(f"{label:<10}{text}", flush=True)


def points(count: int) -> str:
    return "1 point" if count == 1 else f"{count:,} points"


def print_json(command: str, summary: Summary, image: Path | None) -> None:
    fields = {"command": command, **asdict(summary), "image": image and str(image)}
    print(json.dumps(fields, indent=2), flush=True)


def print_summary(summary: Summary, lines: Mapping[str, str], picture: str | None) -> None:
    files = summary.files
    written = [file for file in files if file.written is not None]
    inputs = files[0].input if len(files) == 1 else f"{len(files):,} files"
    report("input", f"{inputs}: {points(sum(file.points for file in files))}")
    if summary.crs or summary.unit:
        unit = summary.unit and f"unit: {summary.unit}"
        report("crs", "; ".join(filter(None, [summary.crs or "not named", unit])))
    moved = f", in float32 around {summary.origin}" if summary.origin else ""
    if summary.devices:
        report("device", ", ".join(summary.devices) + moved)

    figures = {name: _figure(value) for name, value in summary.statistics.items()}
    for label, template in lines.items():
        report(label, template.format_map(figures))
    if written:
        first = Path(written[0].output)
        count = len({file.output for file in written})
        outputs = first if count == 1 else f"{count:,} files in {first.parent}"
        report("output", f"{outputs}: {points(sum(file.written or 0 for file in written))}")
    if len(written) < len(files):
        report("skipped", f"{len(files) - len(written):,} of {len(files):,}, whose output exists")
    if picture:
        report("picture", picture)
    *stages, (_, total) = summary.seconds.items()
    each = ", ".join(f"{name} {seconds:,.2f}" for name, seconds in stages)
    report("time", f"{total:,.2f} s" + (f": {each}" if each else ""))


def _figure(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1e4 else f"{value:.4g}"
