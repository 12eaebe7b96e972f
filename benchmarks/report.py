"""The table, a line at a time. A GPU is set against the H100's peers, the CPU against baselines."""

from benchmarks.case import CPU_THREADS, is_on_one_thread
from benchmarks.device import Device
from benchmarks.measure import Result
from benchmarks.timing import Timing

_OURS = "{:<44}{:>9}{:>19}"
_CPU = "{:>10}{:>10}{:>9}{:>8}  {:<12}{}"
_GPU = "{:>9}{:>9}{:>9}{:>9}  {:<12}{}"


def heading(device: Device) -> str:
    title = f"{device.name}: {device.info['name']}, {device.info['kernels']} kernels; times in ms"
    columns = _OURS.format("row", "median", "min to max")
    if device.name == "cpu":
        title += f", on {CPU_THREADS} threads; speed-ups are at equal threads"
        columns += _CPU.format("1 thread", "baseline", "speed-up", "target", "verdict", "against")
    elif _is_h100(device):
        columns += _GPU.format("peer", "target", "floor", "speed-up", "verdict", "against")
    else:
        columns += _GPU.format("baseline", "", "", "speed-up", "verdict", "against")
        title += "; peers, targets and floors are an H100's, so they are left out"
    return f"{title}\n{columns}"


def line(result: Result, device: Device) -> str:
    ours = result.ours
    if ours is None or result.wrong:
        return f"{result.row:<44}{result.note}"
    spread = f"{milliseconds(ours.min_ms)} to {milliseconds(ours.max_ms)}"
    text = _OURS.format(result.row, milliseconds(ours.median_ms), spread)
    if device.name == "cpu":
        text += _beside_baseline(result, ours)
    elif result.baseline is not None:
        theirs = result.baseline.timing.median_ms
        speedup = theirs / ours.median_ms
        verdict = _verdict(speedup, None)
        text += _GPU.format(
            milliseconds(theirs), "", "", f"{speedup:.2f}x", verdict, result.baseline.name
        )
    elif result.note:
        text += f"  {result.note}"
    elif _is_h100(device):
        text += _beside_peer(result, ours)
    return text.rstrip()


def _beside_baseline(result: Result, ours: Timing) -> str:
    one_thread = milliseconds(result.one_thread.median_ms if result.one_thread else None)
    goal = result.target.cpu_speedup if result.target else None
    goal_text = f"{goal:g}x" if goal else "-"
    if result.baseline is None:
        return _CPU.format(one_thread, "-", "-", goal_text, "-", result.note)
    theirs = result.baseline.timing.median_ms
    alike = result.one_thread if is_on_one_thread(result.baseline.name) else ours
    speedup = theirs / (alike or ours).median_ms
    verdict = _verdict(speedup, goal)
    return _CPU.format(
        one_thread,
        milliseconds(theirs),
        f"{speedup:.2f}x",
        goal_text,
        verdict,
        result.baseline.name,
    )


def _beside_peer(result: Result, ours: Timing) -> str:
    if (target := result.target) is None:
        return ""
    speedup = target.peer_ms / ours.median_ms
    times = map(milliseconds, (target.peer_ms, target.target_ms, target.floor_ms))
    verdict = _verdict(speedup, target.peer_ms / target.target_ms)
    return _GPU.format(*times, f"{speedup:.2f}x", verdict, f"{target.peer} (quoted)")


def _verdict(speedup: float, goal: float | None) -> str:
    if goal and speedup >= goal:
        return "on target"
    return "faster" if speedup > 1 else "SLOWER"


def _is_h100(device: Device) -> bool:
    return "H100" in device.info["name"]


def milliseconds(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
