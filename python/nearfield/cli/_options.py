"""Options shared by the commands that compute."""

import argparse
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import nearfield as nf
from nearfield._devices import pick_device
from nearfield.io._read import checked_reading
from nearfield.io._selection import Selection

ANY_INPUT = "a LAS, LAZ, E57, PTX, PLY, PCD, NPY, NPZ or text file, or a .bin sweep"
ANY_OUTPUT = "a LAS, LAZ, PLY, PCD, NPY or text file"


def positive_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 1e-30 <= value <= 1e30:  # Beyond these, float32 arithmetic has no room left.
        raise argparse.ArgumentTypeError(f"expected a positive number such as 0.5, got {text!r}")
    return value


def whole_number(most: int = 2**31 - 1024) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(
                f"expected a whole number from 1 to {most}, got {text!r}"
            )
        return int(text)

    return parse


def add_file_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    add_reading_options(parser)


def add_reading_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--encoding",
        metavar="NAME",
        type=_encoding,
        help="of text inputs, such as cp1252 or utf-16 (default: utf-8)",
    )
    parser.add_argument(
        "--columns",
        metavar="A,B",
        type=_columns,
        help="of text, NumPy and .bin inputs, such as id,y,x,z,code; _ leaves one out",
    )
    parser.add_argument(
        "--classes",
        metavar="A,B",
        type=_classes,
        help="take only the points of these classes, such as 2,6",
    )
    parser.add_argument(
        "--bounds",
        metavar="XMIN,YMIN,XMAX,YMAX",
        type=_bounds,
        help="take only the points in or on this rectangle",
    )


def _classes(text: str) -> tuple[int, ...] | None:
    with _as_wrong_option():
        return Selection.of(_numbers(text, int), None).classes


def _bounds(text: str) -> tuple[float, ...] | None:
    with _as_wrong_option():
        return Selection.of(None, _numbers(text, float)).bounds


def _numbers(text: str, kind: Callable[[str], Any]) -> list[Any]:
    try:
        return [kind(word) for word in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"expected {wanted} with commas between them, got {text!r}") from None


def _encoding(text: str) -> str:
    with _as_wrong_option():
        checked_reading(1, text, None)
    return text


def _columns(text: str) -> str:
    with _as_wrong_option():
        checked_reading(1, None, text)
    return text


@contextmanager
def _as_wrong_option() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_summary_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("--quiet", action="store_true", help="no progress, and no summary but JSON")


def add_orientation(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--orient",
        metavar="up|X,Y,Z",
        type=_viewpoint,
        default="up",
        help="turn normals upwards or towards a place, such as the scanner's (default: up)",
    )


def _viewpoint(text: str) -> str | list[float]:
    if text.lower() == "up":
        return "up"
    try:
        place = [float(word) for word in text.split(",")]
    except ValueError:
        place = []
    if len(place) != 3 or not all(map(math.isfinite, place)):
        raise argparse.ArgumentTypeError(f"expected up or a place such as 0,0,1.5, got {text!r}")
    return place


def add_device_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--device", metavar="D", help="one of 'nearfield devices' (default: a GPU if there is one)"
    )
    parser.add_argument(
        "--threads",
        metavar="N",
        type=whole_number(1024),
        help="CPU threads (default: one per core)",
    )


def apply_device_options(args: argparse.Namespace) -> str:
    """Sets the thread count and returns the device to use."""
    if args.threads is not None:
        nf.set_num_threads(args.threads)
    return pick_device(args.device)
