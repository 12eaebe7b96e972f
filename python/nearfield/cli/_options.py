"""Options shared by the commands that compute."""

import argparse
import math

import nearfield as nf


def positive_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 1e-30 <= value <= 1e30:  # Beyond these, float32 arithmetic has no room left.
        raise argparse.ArgumentTypeError(f"expected a positive number such as 0.5, got {text!r}")
    return value


def thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 4096):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 4096, got {text!r}")
    return int(text)


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="D", help="one of 'nearfield devices' (default: a GPU if there is one)"
    )
    parser.add_argument(
        "--threads", metavar="N", type=thread_count, help="CPU threads (default: one per core)"
    )


def apply_device_options(args: argparse.Namespace) -> str:
    """Sets the thread count and returns the device to use."""
    if args.threads is not None:
        nf.set_num_threads(args.threads)
    devices = nf.devices()
    if args.device is None:
        return next((device for device in devices if nf.device_info(device)["is_gpu"]), "cpu")

    for device in (args.device, f"{args.device}:0"):
        if device in devices:
            return str(device)
    state = nf.build_info()["backends"].get(args.device.partition(":")[0], "ok")
    reason = "" if state == "ok" else f" ({state})"
    raise ValueError(f"no device {args.device!r}{reason}; there is {', '.join(devices)}")
