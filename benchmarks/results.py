"""The file of published times: the latest of each row on each back end."""

import csv
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from benchmarks.case import is_on_one_thread
from benchmarks.measure import Result

PATH = Path(__file__).with_name("results.csv")


@dataclass(frozen=True)
class Record:
    backend: str
    row: str
    hardware: str
    ours_ms: float | None = None
    one_thread_ms: float | None = None
    against: str = ""
    against_ms: float | None = None
    is_headline: bool = False  # Whether it is in the chart and the mean.

    @property
    def compared_ms(self) -> float | None:
        """Our time on as many threads as the peer has."""
        return self.one_thread_ms if is_on_one_thread(self.against) else self.ours_ms

    @property
    def speedup(self) -> float | None:
        return self.against_ms / self.compared_ms if self.against_ms and self.compared_ms else None


def read() -> list[Record]:
    def parsed(name: str, text: str) -> Any:
        if name == "is_headline":
            return text == "True"
        return (float(text) if text else None) if name.endswith("_ms") else text

    rows = csv.DictReader(PATH.read_text().splitlines())
    return [Record(**{name: parsed(name, text) for name, text in row.items()}) for row in rows]


def update(results: Iterable[Result]) -> None:
    """A GPU is only recorded if it is an H100, since the peers' times are."""
    records = {(record.backend, record.row): record for record in read()}
    for result in results:
        key = backend, _ = result.device.partition(":")[0], result.row
        is_published = backend == "cpu" or (backend == "cuda" and "H100" in result.hardware)
        if is_published and result.ours and not result.wrong and result.kernels != "portable":
            records[key] = _record(backend, result, result.ours.median_ms)

    with PATH.open("w") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Record)], lineterminator="\n")
        writer.writeheader()
        for record in records.values():
            cells = asdict(record).items()
            writer.writerow({k: float(f"{v:.4g}") if type(v) is float else v for k, v in cells})


def _record(backend: str, result: Result, ours_ms: float) -> Record:
    one_thread_ms = result.one_thread.median_ms if result.one_thread else None
    target, baseline = result.target, result.baseline
    new = Record(
        backend, result.row, result.hardware, ours_ms, one_thread_ms, is_headline=bool(target)
    )
    if backend == "cuda" and target:
        return replace(new, against=f"{target.peer} (quoted)", against_ms=target.peer_ms)
    if baseline is None:
        return new
    return replace(new, against=baseline.name, against_ms=baseline.timing.median_ms)
