"""Runs one row on one device."""

from dataclasses import dataclass

import nearfield as nf
from benchmarks.case import CPU_THREADS, Baseline, Case, Row, UnavailableError, WrongResultError
from benchmarks.data import Data, Target
from benchmarks.device import Device
from benchmarks.timing import Timing, time_call


@dataclass
class Result:
    row: str
    device: str
    hardware: str
    kernels: str
    target: Target | None
    ours: Timing | None = None  # On the CPU, with CPU_THREADS threads.
    one_thread: Timing | None = None
    baseline: Baseline | None = None
    wrong: bool = False
    note: str = ""


def measure(row: Row, device: Device, data: Data, repeat: int | None, baseline: bool) -> Result:
    target = data.targets.get((row.workload, row.pass_name))
    result = Result(row.label, device.name, device.info["name"], device.info["kernels"], target)
    try:
        nf.set_num_threads(CPU_THREADS)
        case = row.prepare(row.workload, data, device)
        result.ours = _time_and_check(case, device, repeat)
        if device.name == "cpu":
            nf.set_num_threads(1)
            result.one_thread = _time_and_check(case, device, repeat)
            if baseline:
                result.baseline = case.baseline(repeat)
        elif baseline and (run := case.device_baselines.get(device.name.partition(":")[0])):
            result.baseline = run(repeat)
    except UnavailableError as error:
        result.note = f"no baseline: {error}"
    except WrongResultError as error:
        result.wrong, result.note = True, f"WRONG: {error}"
    return result


def _time_and_check(case: Case, device: Device, repeat: int | None) -> Timing:
    timing, output = time_call(case.call, device.wait, repeat)
    case.check(output)
    return timing
