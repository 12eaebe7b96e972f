"""Times every workload on two devices in one run, through nf.Tensor, such as SYCL beside CUDA.

Results are checked against NumPy where the workload has a reference, and else against each other.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearfield as nf
from benchmarks.case import WrongResultError
from benchmarks.data import Data
from benchmarks.device import Device
from benchmarks.operators import ROWS
from benchmarks.tensor_rows import TENSOR_ROWS
from benchmarks.timing import time_call

LABELS = [*(row.label for row in ROWS), *TENSOR_ROWS]


def checked_calls(label: str, devices: Sequence[Device], data: Data) -> list[Callable[[], Any]]:
    if label not in TENSOR_ROWS:
        row = ROWS[LABELS.index(label)]
        cases = [row.prepare(row.workload, data, device) for device in devices]
        for case in cases:
            case.check(case.call())
        return [case.call for case in cases]
    calls = [TENSOR_ROWS[label](device) for device in devices]
    # Of the largest value: float16 and TF32 keep three digits.
    tolerance = 3e-3 if "fp16" in label or "tf32" in label else 1e-5
    for results in zip(*(call() for call in calls), strict=True):
        first, *others = (x.numpy() if isinstance(x, nf.Tensor) else x for x in results)
        bound = tolerance * float(np.abs(first).max()) if first.dtype.kind == "f" else 0
        if not all(np.abs(other - first).max() <= bound for other in others):
            raise WrongResultError(f"{label}: the devices disagree")
    return list(calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only rows containing one of these")
    parser.add_argument("--devices", nargs=2, choices=nf.devices(), default=["cuda:0", "sycl:0"])
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="holds data/scans.npz")
    parser.add_argument("--repeat", type=int, help="timed runs; by default about a second's")
    options = parser.parse_args()
    devices, ratios = [Device(name) for name in options.devices], []

    print(f"| Median ms | {' | '.join(options.devices)} | Ratio |\n|---|---:|---:|---:|")
    for label in LABELS:
        if any(name in label for name in options.names or [""]):
            calls = checked_calls(label, devices, Data(options.data))
            first, second = (
                time_call(call, device.wait, options.repeat)[0].median_ms
                for call, device in zip(calls, devices, strict=True)
            )
            ratios.append(second / first)
            print(f"| {label} | {first:.3g} | {second:.3g} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}; highest: {max(ratios):.2f}")


if __name__ == "__main__":
    main()
