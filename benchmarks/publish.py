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


_CELLS: dict[str, Callable[[Record], str]] = {
    "Row": lambda record: record.row,
    "Ours": lambda record: milliseconds(record.ours_ms),
    "1 thread": lambda record: milliseconds(record.one_thread_ms),
    "Against": lambda record: record.against or "-",
    "Theirs": lambda record: milliseconds(record.against_ms),
    "Ratio": lambda record: f"{record.speedup:.2f}" if record.speedup else "-",
}
_COLUMNS = {
    "cuda": ["Row", "Ours", "Theirs", "Ratio", "Against"],
    "cpu": ["Row", "Ours", "1 thread", "Theirs", "Ratio", "Against"],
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
    _draw([record for record in records if record.is_headline])


def _section(records: list[Record], columns: list[str]) -> str:
    table = [columns, ["---" if name in ("Row", "Against") else "---:" for name in columns]]
    table += ([_CELLS[name](record) for name in columns] for record in records)
    notes: list[str] = []
    for hardware, _ in Counter(record.hardware for record in records).most_common():
        rows = ", ".join(record.row for record in records if record.hardware == hardware)
        notes.append(f"On {hardware}: {rows}." if notes else f"Measured on {hardware}.")
    if ratios := [record.speedup for record in records if record.is_headline and record.speedup]:
        mean = geometric_mean(ratios)
        notes.append(f"The geometric mean of the {len(ratios)} ratios in the chart is {mean:.1f}.")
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
        axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color="#3a7ca5")
        axes.set(title=title, xscale="log", xlim=(0.9, 150))
        axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].set_ylim(len(rows), -1)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearfield"}):
        figure.savefig(_DOCS / "speed.svg", metadata={"Date": None})
