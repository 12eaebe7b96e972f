"""List the devices that nearfield can use, and why a back end is unavailable."""

import argparse

import nearfield as nf


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options."""


def run(args: argparse.Namespace) -> None:
    for device in nf.devices():
        info = nf.device_info(device)
        memory = info["memory"] / 2**30
        print(f"{device:<8}{info['name']}, {memory:.1f} GiB, {info['kernels']} kernels")
    for backend, state in nf.build_info()["backends"].items():
        if state != "ok":
            print(f"{backend:<8}unavailable: {state}")
