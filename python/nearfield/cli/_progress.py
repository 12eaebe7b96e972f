"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from nearfield.tiled._survey import Progress

_SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def showing_progress(*, quiet: bool) -> Iterator[Progress]:
    if quiet:
        yield lambda *_: None
    elif sys.stderr.isatty() and find_spec("rich"):
        with _bar() as progress:
            yield progress
    else:
        yield _lines()


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = "{task.description}", rich.BarColumn(), rich.TaskProgressColumn()
    console = Console(stderr=True)
    with rich.Progress(*columns, rich.TimeElapsedColumn(), console=console, transient=True) as bar:
        current: tuple[tuple[str, int | None], rich.TaskID]
        current = ("starting", None), bar.add_task("starting", total=None)

        def update(stage: str, done: int, total: int | None) -> None:
            nonlocal current
            if current[0] != (stage, total):
                bar.remove_task(current[1])
                current = (stage, total), bar.add_task(stage, total=total)
            bar.update(current[1], completed=done)

        yield update


def _lines() -> Progress:
    last = time.monotonic()

    def update(stage: str, done: int, total: int | None) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(
                stage + (f": {done:,} of {total:,}" if total else ""), file=sys.stderr, flush=True
            )

    return update
