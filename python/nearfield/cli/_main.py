"""Parses the command line, runs a command, and turns a user's mistake into one line."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import nearfield as nf
from nearfield.cli import _demo, _devices

# Each has `add_arguments(parser)` and `run(args)`; its docstring is its help.
_COMMANDS = {"demo": _demo, "devices": _devices}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see '{self.prog} --help')\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command given by `argv`, by default this process's, and returns its exit status."""
    parser = _Parser(prog="nearfield", description="Neighbour search and convolution on points.")
    parser.add_argument("--version", action="version", version=f"nearfield {nf.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    args = parser.parse_args(argv)

    try:
        _COMMANDS[args.command].run(args)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"out of memory: {error}")
    except (ValueError, ModuleNotFoundError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    print("nearfield:", *message.splitlines(), file=sys.stderr)
    return 1
