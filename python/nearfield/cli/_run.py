"""Run a Python program with nearfield in place of the compiled libraries that it imports."""

import argparse
import os
import sys

from nearfield.compat._environment import environment
from nearfield.compat._install import LIBRARIES

EPILOG = """\
Whatever follows the script or the module is the program's own.

examples:
  nearfield run train.py --epochs 10
  nearfield run -m torch.distributed.run --nproc-per-node 4 train.py
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] (SCRIPT | -m MODULE) [ARGS ...]"
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("script", nargs="?", metavar="SCRIPT", help="the file to run")
    program.add_argument("-m", dest="module", metavar="MODULE", help="the module to run")


def count_own(words: list[str]) -> int:
    """How many words of a command line are nearfield's, and not those of a program that it runs."""
    if words[:1] != ["run"]:
        return len(words)
    return 3 if words[1:2] == ["-m"] else 2


def run(args: argparse.Namespace) -> None:
    """The program takes this process over, so its signals and its exit status need no relay."""
    program = [args.script] if args.module is None else ["-m", args.module]
    print(f"nearfield: standing in for {', '.join(LIBRARIES)}", file=sys.stderr, flush=True)
    os.execve(sys.executable, [sys.executable, *program, *args.passed_on], environment())
