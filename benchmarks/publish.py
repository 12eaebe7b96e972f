"""Writes the tables and the chart of docs/performance.md from the file of results."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

from benchmarks import results
from benchmarks.operators import ROWS
from benchmarks.report import milliseconds
from benchmarks.results import Record

_DOCS = Path(__file__).parents[1] / "docs"


def _target(record: Record) -> str:
    missed = record.compared_ms and record.target_ms and record.compared_ms > record.target_ms
    return milliseconds(record.target_ms) + (" **missed**" if missed else "")


_CELLS: dict[str, Callable[[Record], str]] = {
    "Row": lambda record: record.row,
    "Ours": lambda record: milliseconds(record.ours_ms),
    "1 thread": lambda record: milliseconds(record.one_thread_ms),
    "Against": lambda record: record.against or "-",
    "Theirs": lambda record: milliseconds(record.against_ms),
    "Ratio": lambda record: f"{record.speedup:.2f}" if record.speedup else "-",
    "Target": _target,
    "Floor": lambda record: milliseconds(record.floor_ms),
}
_COLUMNS = {
    "cuda": ["Row", "Ours", "Theirs", "Ratio", "Target", "Floor", "Against"],
    "cpu": ["Row", "Ours", "1 thread", "Theirs", "Ratio", "Target", "Against"],
}


def publish() -> None:
    order = {row.label: place for place, row in enumerate(ROWS)}
    records = sorted(results.read(), key=lambda record: order[record.row])
    page = _DOCS / "performance.md"
    text = page.read_text()
    for backend, columns in _COLUMNS.items():
        section = _section([record for record in records if record.backend == backend], columns)
        between_marks = rf"(?s)(?<=<!-- {backend} -->\n).*?(?=<!-- end -->)"
        text = re.sub(between_marks, section, text, count=1)
    page.write_text(text)
    _draw([record for record in records if record.target_ms])


def _section(records: list[Record], columns: list[str]) -> str:
    table = [columns, ["---" if name in ("Row", "Against") else "---:" for name in columns]]
    table += ([_CELLS[name](record) for name in columns] for record in records)
    notes: list[str] = []
    for hardware, _ in Counter(record.hardware for record in records).most_common():
        rows = ", ".join(record.row for record in records if record.hardware == hardware)
        notes.append(f"On {hardware}: {rows}." if notes else f"Measured on {hardware}.")
    if aimed := [record for record in records if record.target_ms]:
        mean = geometric_mean(record.speedup for record in aimed if record.speedup)
        met = sum("missed" not in _target(record) for record in aimed)
        notes.append(f"Of the {len(aimed)} rows with a target, {met} meet it.")
        notes.append(f"The geometric mean of their ratios is {mean:.1f}.")
    return "\n".join(["", *(f"| {' | '.join(line)} |" for line in table), "", *notes, "", ""])


def _draw(records: list[Record]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = list(dict.fromkeys(record.row for record in records))
    figure = Figure(figsize=(10, 8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {"cuda": "H100: speed-up over the best peer", "cpu": "CPU: over the baseline"}
    for axes, (backend, title) in zip(panels, titles.items(), strict=True):
        own = [record for record in records if record.backend == backend]
        places = [rows.index(record.row) for record in own]
        ratios = [record.speedup or 1 for record in own]
        targets = [(record.against_ms or 0) / (record.target_ms or 1) for record in own]
        axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color="#3a7ca5")
        axes.plot(targets, places, "|", color="#d1495b", markersize=12, mew=2, label="target")
        axes.set(title=title, xscale="log", xlim=(0.9, 150))
        axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].set_ylim(len(rows), -1)
    panels[0].legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearfield"}):
        figure.savefig(_DOCS / "speed.svg", metadata={"Date": None})
