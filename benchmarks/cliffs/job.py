"""What is timed."""

from collections.abc import Callable
from typing import Any, NamedTuple

Call = Callable[[], Any]


class Beside(NamedTuple):
    """Another way to the same result, or the same op on an input that is no harder."""

    name: str
    call: Call


class Job(NamedTuple):
    call: Call
    work: float  # in any unit that a series keeps to
