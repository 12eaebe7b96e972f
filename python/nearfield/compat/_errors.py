"""The originals' exception types, with nearfield's messages."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def raising(kind: type[Exception]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Makes a function report bad arguments as `kind`."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def translated(*arguments: P.args, **keywords: P.kwargs) -> R:
            try:
                return function(*arguments, **keywords)
            except (ValueError, TypeError, IndexError) as error:
                # A call that does not fit the signature never reaches the function.
                if isinstance(error, kind) or not (
                    error.__traceback__ and error.__traceback__.tb_next
                ):
                    raise
                raise kind(str(error)) from error

        return translated

    return decorate


def require_rank(op: str, rank: int, **arrays: object) -> None:
    """The native ops would read an array of another rank as another kind of batch."""
    for name, array in arrays.items():
        shape = getattr(array, "shape", None)
        if shape is None:
            raise TypeError(f"{op}: {name} must be a tensor, got {type(array).__name__}")
        if len(shape) != rank:
            raise ValueError(
                f"{op}: {name} must have {rank} dimensions, got the invalid shape {tuple(shape)}"
            )


def require_columns(op: str, rank: int, columns: int, **arrays: Any) -> None:
    require_rank(op, rank, **arrays)
    for name, array in arrays.items():
        if array.shape[-1] != columns:
            raise ValueError(
                f"{op}: {name} must have {columns} columns, got shape {tuple(array.shape)}"
            )
