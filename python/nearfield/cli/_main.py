"""Parses the command line, runs a command, and turns a user's mistake into one line."""

import argparse
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

import nearfield as nf
from nearfield.cli import (
    _convert,
    _demo,
    _devices,
    _distance,
    _downsample,
    _features,
    _info,
    _m3c2,
    _outliers,
    _run,
)

# Each has `add_arguments(parser)` and `run(args)`. Its docstring and any `EPILOG` are its help.
_COMMANDS = {
    "info": _info,
    "convert": _convert,
    "features": _features,
    "outliers": _outliers,
    "downsample": _downsample,
    "distance": _distance,
    "m3c2": _m3c2,
    "run": _run,
    "demo": _demo,
    "devices": _devices,
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # As from Python 3.14 on, so that a value such as -5,0,5,9 is not taken for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see '{self.prog} --help')\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command given by `argv`, by default this process's, and returns its exit status."""
    parser = _Parser(
        prog="nearfield",
        description="Describe, convert, clean, thin and compare point-cloud files, or run a model.",
    )
    parser.add_argument("--version", action="version", version=f"nearfield {nf.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=getattr(module, "EPILOG", None),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=name == "demo",  # Abbreviations stand in the way of any new flag.
        )
        module.add_arguments(command)
    words = list(sys.argv[1:] if argv is None else argv)
    own = _run.count_own(words)
    args = parser.parse_args(words[:own], argparse.Namespace(passed_on=words[own:]))

    try:
        with _termination_as_interrupt():
            _COMMANDS[args.command].run(args)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"out of memory: {error}")
    except (ValueError, ModuleNotFoundError, RuntimeError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("interrupted", status=130)
    return 0


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """A batch system's request to stop cleans up as Ctrl-C does."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


def _fail(message: str, status: int = 1) -> int:
    print("nearfield:", *message.splitlines(), file=sys.stderr)
    return status
