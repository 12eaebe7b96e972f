"""Nonzero, and indexing by NumPy's rules. The rules themselves are the C++ library's."""

import functools
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from nearfield._frameworks.numpy import holds_records
from nearfield._runtime import _core
from nearfield._runtime.call import Array, Call, dtype_name
from nearfield._runtime.index import indexed_shape, is_array, parse
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    Names,
    Op,
    Shaped,
    Shapes,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer

__all__ = ["index_get", "index_set", "nonzero"]


@overload
def nonzero(x: Array, *, capacity: None = None) -> Array: ...
@overload
def nonzero(x: Array, *, capacity: int) -> tuple[Array, Array]: ...
def nonzero(x: Array, *, capacity: int | None = None) -> Any:
    """Find the coordinates of the non-zero elements, in row-major order.

    NaN is non-zero and -0.0 is zero. On a GPU the call waits to learn the count, unless `capacity`
    is given.

    Args:
        x: Booleans or numbers, in up to 16 dimensions.
        capacity: Fix the width. The result is the start of the full one, padded with -1.

    Returns:
        int64 [ndim, count]. With a capacity, the pair of [ndim, capacity] and the true count as a
        0-d array.
    """
    return _NONZERO.dispatch(x=x, capacity=capacity)


def index_get(x: Array, index: Any, *, check: bool = True) -> Array:
    """`x[index]` by NumPy's rules, always as a new row-major array.

    The result is differentiable in `x`, with the same bits on every run.

    Args:
        x: Any dtype, structured ones included, in up to 16 dimensions.
        index: An integer, slice, None, `...`, list, integer array or mask, or a tuple of them.
            Arrays are on the device of `x` or on the CPU. A mask takes a wait on a GPU.
        check: Raise IndexError for an entry that is out of range, for one wait on a GPU. If false,
            such an entry gives zeros.
    """
    return _GET.dispatch(x=x, index=index, check=check)


def index_set(
    x: Array,
    index: Any,
    values: Any,
    accumulate: bool = False,
    *,
    check: bool = True,
    inplace: bool = True,
) -> Any:
    """`x[index] = values` by NumPy's rules, in place.

    Among repeated targets, the last in the index's row-major order wins. Values and indices that
    overlap `x` act as if they were copied first. After an error `x` is unchanged.

    Args:
        x: A writable array, as for `index_get`.
        index: As for `index_get`.
        values: A number, a list, or an array on the device of `x` or on the CPU. They are
            broadcast, and cast to the dtype of `x`.
        accumulate: Add every value to its target, bit for bit as `add.at` of NumPy 2.6.
        check: Raise IndexError for an entry that is out of range, for one wait on a GPU. If false,
            such an entry is skipped.
        inplace: If false, return a changed copy and leave `x` alone, as JAX needs.
    """
    return (_SET if inplace else _SET_COPY).dispatch(
        x=x, index=index, values=values, accumulate=accumulate, check=check
    )


def tensor_getitem(self: _core.Tensor, index: Any) -> _core.Tensor:
    """As in NumPy, a view if the index holds no array and does not name a single element."""
    items = parse("index_get", index)
    if not any(map(is_array, items)):
        view = _core.index_view(self, items)
        if view.ndim > 0 or Ellipsis in items:
            return view
    copied: _core.Tensor = index_get(self, tuple(items))
    return copied


class _Nonzero(Op[Any]):
    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Any:
        return results[0] if results[1] is None else tuple(results)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        indices = Shaped((arguments["x"].ndim, self.length(tracer, arguments["capacity"])), "int64")
        return indices, None if arguments["capacity"] is None else Shaped((), "int64")


def _in_dtype_of(out: Array, x: Array) -> Array:
    """The library knows neither NumPy's fields nor its byte orders."""
    if not isinstance(x, np.ndarray) or out.dtype == x.dtype:
        return out
    return out.view(x.dtype) if out.dtype.kind == "V" else out.astype(x.dtype)


class _Get(Op[Array]):
    differentiable = ("x",)
    is_linear = True

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Array:
        return _in_dtype_of(results[0], arguments["x"])

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [
            shaped_like(arguments["x"], indexed_shape(tracer, arguments["x"], arguments["index"]))
        ]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {"index": arguments["index"], "shape": arguments["x"].shape}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return {"x": _ADD.tangent(kept, gradient)}

    def tangent(self, kept: Arguments, tangent: Array) -> Array:
        return index_get(tangent, kept["index"], check=False)


class _Add(Op[Array]):
    """The adjoint of `index_get`."""

    differentiable = ("values",)
    is_linear = True

    def rehearse(self, arguments: dict[str, Any]) -> None:
        """The index has been through `index_get`."""

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [shaped_like(arguments["values"], arguments["shape"])]

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {"index": arguments["index"], "shape": arguments["shape"]}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        return {"values": _GET.tangent(kept, gradient)}

    def tangent(self, kept: Arguments, tangent: Array) -> Array:
        return self.dispatch(values=tangent, **kept)


class _SetCopy(Op[Any]):
    refused = ("x", "values")

    def record(self, tracer: Tracer, arguments: Arguments) -> Any:
        if not (tracer.keeps_numbers or tracer.owns(arguments["values"])):
            dtype = _dtype_named(dtype_name(arguments["x"].dtype))
            arguments = {**arguments, "values": _host_values(arguments, dtype)}
        return super().record(tracer, arguments)

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        return super().run(call, {**arguments, "values": _values_for(call, arguments)})

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Any:
        return _in_dtype_of(results[0], arguments["x"])

    def rehearse(self, arguments: dict[str, Any]) -> None:
        """An array without elements cannot be written, so only the index is checked."""
        try:
            index_get(arguments["x"], arguments["index"], check=False)
        except (IndexError, TypeError, ValueError) as error:
            raise type(error)(str(error).replace("index_get", self.label, 1)) from None

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [shaped_like(arguments["x"])]


class _Set(_SetCopy):
    def record(self, tracer: Tracer, arguments: Arguments) -> None:
        if tracer.records_writes:
            super().record(tracer, arguments)
        else:
            tracer.overwrite("index_set: x", arguments["x"], _SET_COPY.record(tracer, arguments))

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        stand_in = call.begin_write("x")
        Op.run(self, call, {**arguments, "x": stand_in, "values": _values_for(call, arguments)})
        call.end_write(stand_in)
        return ()

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> None:
        pass

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return ()


@functools.cache
def _dtype_named(name: str) -> np.dtype[Any]:
    if name.startswith("void"):
        return np.dtype((np.void, int(name.removeprefix("void")) // 8))
    return np.dtype("float64" if name == "bfloat16" else name)


def _values_for(call: Call, arguments: Arguments) -> Array:
    x, values = arguments["x"], arguments["values"]
    if not isinstance(x, np.ndarray):
        return values if is_array(values) else _host_values(arguments, _dtype_named(call.dtype()))
    return values if is_array(values) and not holds_records(x) else _host_values(arguments, x.dtype)


def _host_values(arguments: Arguments, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Python's values as NumPy would read them for a target of this dtype."""
    values, accumulate = arguments["values"], arguments["accumulate"]
    if not accumulate or dtype.kind not in "biufc":
        # Records for an nf.Tensor have no fields to be cast by, and keep their bytes.
        keep = isinstance(values, np.void) and dtype.names is None
        return np.asarray(values, None if keep else dtype)
    # As in NumPy 2.6, a Python number takes on the array's dtype, and a list has its own.
    if type(values) in (bool, int, float, complex):
        values = np.asarray(values, np.result_type(dtype, values))
    # Where floats lose nothing in the target's dtype the sums are the same, and need no float64 on
    # the device.
    wide = np.asarray(values)
    if dtype.kind == "f" and wide.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            narrow = wide.astype(dtype)
        if np.array_equal(narrow, wide):
            return narrow
    return wide


_NONZERO = _Nonzero("nonzero")
_GET = _Get("index_get")
_ADD = _Add("index_get_backward")
_SET = _Set("index_set")
_SET_COPY = _SetCopy("index_set_copy")

_core.Tensor.__getitem__ = tensor_getitem  # type: ignore[method-assign]
_core.Tensor.__setitem__ = index_set  # type: ignore[method-assign]
