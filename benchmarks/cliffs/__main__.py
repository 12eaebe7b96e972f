"""Times awkward inputs beside what they should cost, and sweeps the searches' options in steps.

It fails if an input takes over three times as long as what stands beside it, or if a step more
than doubles the time for a unit of work.
"""

import argparse
import math
import sys

import torch

import nearfield as nf
from benchmarks.cliffs import awkward, sweep
from benchmarks.cliffs.job import Call
from benchmarks.timing import time_call

_RETRIES = 2


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("names", nargs="*", help="only cases and series containing one of these")
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda")
    options = parser.parse_args()
    nf.set_num_threads(1)
    torch.set_num_threads(1)

    def is_wanted(name: str) -> bool:
        return any(part in name for part in options.names or [""])

    def milliseconds(call: Call) -> float:
        """The least, since others on the machine can only add to it."""
        wait = torch.cuda.synchronize if options.device.type == "cuda" else lambda: None
        return time_call(call, wait, 3, warm_up_seconds=0.02)[0].min_ms

    cliffs = []
    for name, make in awkward.CASES.items():
        if is_wanted(name):
            torch.manual_seed(0)
            with options.device:
                call, beside = make()
            ours, against = milliseconds(call), milliseconds(beside.call)
            print(
                f"{name:<44}{ours:10.3f} ms {ours / against:6.2f} times {beside.name}", flush=True
            )
            cliffs += [name] if ours > 3 * against else []

    for name, make_job, values in sweep.series(options.device):
        if is_wanted(name):
            steps: list[str] = []
            last, last_work = None, math.nan
            for value in values:
                torch.manual_seed(0)
                with options.device:
                    job = make_job(value)
                ms = milliseconds(job.call)
                # A busy moment makes a step too, so one only counts if it is there each time.
                ratio = ms / job.work / last_work
                for _ in range(_RETRIES):
                    if last is not None and ratio > 2:
                        ms = min(ms, milliseconds(job.call))
                        ratio = ms / job.work / (milliseconds(last.call) / last.work)
                last, last_work = job, ms / job.work
                steps.append(f"{value}: {ms:.3g}" + (f" ({ratio:.1f})" if ratio > 1.5 else ""))
                cliffs += [f"{name}, at {value}"] if ratio > 2 else []
            print(f"{name} in ms: {', '.join(steps)}", flush=True)

    print("Cliffs:", "; ".join(cliffs) or "none")
    return int(bool(cliffs))


if __name__ == "__main__":
    sys.exit(main())
