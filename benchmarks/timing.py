"""Repeats a measurement and sums it up."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_BUDGET_SECONDS, _WARM_UP_SECONDS = 1.0, 0.1
_MIN_RUNS, _MAX_RUNS = 3, 100


@dataclass(frozen=True)
class Timing:
    median_ms: float
    min_ms: float
    max_ms: float
    runs: int


def repeat_timed(
    timed_run: Callable[[], float], repeat: int | None, warm_up_seconds: float = _WARM_UP_SECONDS
) -> Timing:
    """Warms up, then takes `repeat` runs, by default about a second's. Each returns its seconds."""
    # A GPU needs more than one short call to raise its clocks and fill the allocator's cache.
    deadline = time.perf_counter() + warm_up_seconds
    timed_run()
    while time.perf_counter() < deadline:
        timed_run()

    times = [1e3 * timed_run() for _ in range(repeat or _MIN_RUNS)]
    while not repeat and len(times) < _MAX_RUNS and sum(times) < 1e3 * _BUDGET_SECONDS:
        times.append(1e3 * timed_run())
    return Timing(statistics.median(times), min(times), max(times), len(times))


def time_call(
    call: Callable[[], Any],
    wait: Callable[[], None],
    repeat: int | None,
    warm_up_seconds: float = _WARM_UP_SECONDS,
) -> tuple[Timing, Any]:
    """Times `call` until the device is idle, and returns the last timed result as well."""
    result = None

    def timed_run() -> float:
        nonlocal result
        result = None
        wait()
        start = time.perf_counter()
        result = call()
        wait()
        return time.perf_counter() - start

    return repeat_timed(timed_run, repeat, warm_up_seconds), result
