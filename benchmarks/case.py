"""What an operator's module gives the harness."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.timing import Timing

CPU_THREADS = 2


class WrongResultError(Exception):
    """A timed result differs from the reference."""


class UnavailableError(Exception):
    """A baseline cannot run on this machine."""


@dataclass(frozen=True)
class Baseline:
    name: str
    timing: Timing


def is_on_one_thread(baseline_name: str) -> bool:
    """Such a baseline is compared with our time on one thread."""
    return baseline_name.endswith(", 1 thread")


@dataclass(frozen=True)
class Case:
    """A workload whose inputs are on the device."""

    call: Callable[[], Any]
    check: Callable[[Any], None]  # Takes the call's result; raises WrongResultError.
    baseline: Callable[[int | None], Baseline]  # Takes the repeat count; uses CPU_THREADS threads.
    # Those that run on another back end, by its name, such as "cuda".
    device_baselines: Mapping[str, Callable[[int | None], Baseline]] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    """A row of targets.csv, named by its first two columns."""

    workload: str
    pass_name: str
    prepare: Callable[[str, Data, Device], Case]

    @property
    def label(self) -> str:
        return f"{self.workload} {self.pass_name}".strip()


def require_equal(found: NDArray[Any], expected: NDArray[Any]) -> None:
    if not np.array_equal(found, expected):
        raise WrongResultError("the result differs from NumPy's")


def import_torch() -> Any:
    """For a baseline, on as many threads as ours."""
    try:
        import torch
    except ImportError:
        raise UnavailableError("PyTorch is not installed") from None
    torch.set_num_threads(CPU_THREADS)
    return torch


def no_baseline(repeat: int | None) -> Baseline:
    raise UnavailableError("it is a variant of another row")


def sample_rows(total: int, count: int) -> NDArray[np.int64]:
    """Rows to check: random ones, and both ends, where a partial tile would be."""
    chosen = np.random.default_rng(0).integers(total, size=count)
    return np.unique(np.concatenate([chosen, [0, total - 1]]))
