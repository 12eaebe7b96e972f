"""Lets `torch.jit.script` compile calls of a drop-in's functions, whose bodies it cannot read.

Each function is also an op of `torch.ops.nearfield_compat` that runs it as it is, autograd
included. The compiler is given a function with the same parameters that calls this op.
"""

import functools
import inspect
import linecache
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])

_OPS = torch.library.Library("nearfield_compat", "DEF")  # type: ignore[no-untyped-call]


def scriptable(library: str) -> Callable[[F], F]:
    """The function's annotations must be types of TorchScript, and give tensors or tuples of them.

    Saved programs store the op's name, `library_function`, and its number of parameters.
    """

    def decorate(function: F) -> F:
        name, signature = f"{library}_{function.__name__}", inspect.signature(function)
        parameters = ", ".join(f"Any {parameter}" for parameter in signature.parameters)
        result = signature.return_annotation
        parts = getattr(result, "_fields", typing.get_args(result))
        results = f"({', '.join('Tensor' for _ in parts)})" if parts else "Tensor"
        # Such an op is never merged, moved or dropped, so it may draw numbers and write to `out`.
        _OPS.define(f"{name}({parameters}) -> {results}", alias_analysis="CONSERVATIVE")  # type: ignore[no-untyped-call]
        _OPS.impl(name, function, "CompositeImplicitAutograd")  # type: ignore[no-untyped-call]
        vars(function)["__prepare_scriptable__"] = functools.partial(_caller, name, signature)
        return function

    return decorate


@functools.cache
def _caller(name: str, signature: inspect.Signature) -> Any:
    parameters, result = signature.parameters, signature.return_annotation
    call = f"torch.ops.nearfield_compat.{name}({', '.join(parameters)})"
    lines = [
        f"def {name}({', '.join(f'{key}: type_of_{key}' for key in parameters)}) -> Result:\n",
        f"    return {f'Result(*{call})' if hasattr(result, '_fields') else call}\n",
    ]
    scope = {f"type_of_{key}": parameter.annotation for key, parameter in parameters.items()}
    scope |= {"__name__": __name__, "torch": torch, "Result": result}
    # The compiler reads source, which `inspect` finds in this cache.
    file = f"<nearfield {name}>"
    linecache.cache[file] = 0, None, lines, file
    exec(compile("".join(lines), file, "exec"), scope)
    defaults = (parameter.default for parameter in parameters.values())
    scope[name].__defaults__ = tuple(x for x in defaults if x is not inspect.Parameter.empty)
    return scope[name]
