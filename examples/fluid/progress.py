"""A progress bar on one line of a terminal, or a line for each tenth in a log."""

import sys


def show_progress(label: str, done: int, total: int, note: str = "") -> None:
    filled = 30 * done // total
    line = f"{label} [{'#' * filled:<30}] {done}/{total} {note}"
    if sys.stderr.isatty():
        print(f"\r{line}\x1b[K", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif 10 * done // total > 10 * (done - 1) // total:
        print(line, file=sys.stderr)
