"""What can run where."""

from typing import Any

from nearfield._runtime import _core

__all__ = [
    "build_info",
    "device_info",
    "devices",
    "get_num_threads",
    "set_num_threads",
    "synchronize",
]


def devices() -> list[str]:
    """Every usable device, such as `["cpu", "cuda:0"]`. `build_info` says why one is missing."""
    return _core.devices()


def device_info(device: Any = "cpu") -> dict[str, Any]:
    """The device's `device`, `name`, `kernels`, `memory` in bytes, `is_gpu` and `float64`.

    Raises RuntimeError, with the reason, if it is not usable.
    """
    return _core.device_info(str(device))


def build_info() -> dict[str, Any]:
    """`version`, `compiler`, and `backends`: for each, "ok" or the reason why it has no device.

    A device that was found but cannot be used has an entry of its own there, such as "cuda:1".
    """
    return _core.build_info()


def synchronize(device: Any) -> None:
    """Wait for all work on the device, on every stream."""
    _core.synchronize(str(device))


def set_num_threads(n: int) -> None:
    """Set how many threads CPU ops use. Results never depend on it."""
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Starts at `OMP_NUM_THREADS`, or else at the number of usable processors."""
    return _core.get_num_threads()


def pick_device(name: str | None, *, needs_float64: bool = False) -> str:
    """The device that a user means by `name`. None is the first GPU that will do, or the CPU."""
    if name == "cpu":  # Without loading any plugin.
        return name
    usable = devices()
    if name is None:
        infos = map(device_info, usable)
        gpus = (i["device"] for i in infos if i["is_gpu"] and (i["float64"] or not needs_float64))
        return str(next(gpus, "cpu"))
    for device in (name, f"{name}:0"):
        if device in usable:
            return device
    states = build_info()["backends"]
    state = states.get(name) or states.get(name.partition(":")[0], "ok")
    reason = "" if state == "ok" else f" ({state})"
    raise ValueError(f"no device {name!r}{reason}; there is {', '.join(usable)}")
