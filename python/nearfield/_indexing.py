"""Nonzero, and indexing by NumPy's rules. The rules themselves are the C++ library's."""

import functools
from typing import Any, overload

import numpy as np

from nearfield import _core
from nearfield._call import Array, Call, saturated
from nearfield._frameworks import framework_of
from nearfield._tracing import differentiate, tracer_of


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
    if tracer := tracer_of(x):
        return tracer.call("nonzero", {"x": x, "capacity": capacity})
    call = Call("nonzero", "x", x)
    tensor = call.tensor("x", x)
    if capacity is None:
        return call.result(_core.nonzero(call.context, tensor, None))
    indices, count = _core.nonzero(call.context, tensor, call.integer("capacity", capacity))
    return call.result(indices), call.result(count)


def index_get(x: Array, index: Any, *, check: bool = True) -> Array:
    """`x[index]` by NumPy's rules, always as a new row-major array.

    Under PyTorch the result is differentiable in `x`, with the same bits on every run.

    Args:
        x: Any dtype, structured ones included, in up to 16 dimensions.
        index: An integer, slice, None, `...`, list, integer array or mask, or a tuple of them.
            Arrays are on the device of `x` or on the CPU. A mask takes a wait on a GPU.
        check: Raise IndexError for an entry that is out of range, for one wait on a GPU. If false,
            such an entry gives zeros.
    """
    if tracer := tracer_of(x):
        return tracer.call("index_get", {"x": x, "index": index, "check": check})
    call = Call("index_get", "x", x)
    items = _parse("index_get", index)
    if call.needs_gradient:
        return differentiate("index_get", x=x, index=items, check=check)
    items = _share(call, items)
    out = call.result(_core.index_get(call.context, call.tensor("x", x), items, bool(check)))
    if not isinstance(x, np.ndarray) or out.dtype == x.dtype:
        return out
    return out.view(x.dtype) if out.dtype.kind == "V" else out.astype(x.dtype)


def index_set(
    x: Array, index: Any, values: Any, accumulate: bool = False, *, check: bool = True
) -> None:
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
    """
    if tracer := tracer_of(x):
        arguments = {
            "x": x,
            "index": index,
            "values": values,
            "accumulate": accumulate,
            "check": check,
        }
        tracer.call("index_set", arguments)
        return
    call = Call("index_set", "x", x)
    stand_in = call.begin_write("x")
    target = call.tensor("x", stand_in, differentiable=True)
    if not _is_array(values) or (isinstance(x, np.ndarray) and target.dtype.startswith("void")):
        values = _host_values(values, _numpy_dtype(x, target), bool(accumulate))
    _core.index_set(
        call.context,
        target,
        _share(call, _parse("index_set", index)),
        call.tensor("values", values, differentiable=True),
        bool(accumulate),
        bool(check),
    )
    call.end_write(stand_in)


def tensor_getitem(self: _core.Tensor, index: Any) -> _core.Tensor:
    """As in NumPy, a view if the index holds no array and does not name a single element."""
    items = _parse("index_get", index)
    if not any(map(_is_array, items)):
        view = _core.index_view(self, items)
        if view.ndim > 0 or Ellipsis in items:
            return view
    copied: _core.Tensor = index_get(self, tuple(items))
    return copied


def _is_array(value: object) -> bool:
    return framework_of(value) is not None


def _parse(op: str, index: Any) -> list[Any]:
    """The index as a list of integers, slices, None, `...` and arrays."""
    return [_parse_item(op, item) for item in (index if isinstance(index, tuple) else (index,))]


def _parse_item(op: str, item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice) or _is_array(item):
        return item
    if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_):
        return saturated(item)
    array = np.asarray(item)
    if array.size == 0:
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            f"{op}: index must hold integers, slices, None, ... and integer or boolean "
            f"arrays, got {type(item).__name__} of {array.dtype}"
        )
    return array


def _share(call: Call, items: list[Any]) -> list[Any]:
    return [call.tensor("index", item) if _is_array(item) else item for item in items]


def _numpy_dtype(x: Array, shared: _core.Tensor) -> np.dtype[Any]:
    """The dtype in which NumPy should read Python values for `x`."""
    return x.dtype if isinstance(x, np.ndarray) else _dtype_named(shared.dtype)


@functools.cache
def _dtype_named(name: str) -> np.dtype[Any]:
    if name.startswith("void"):
        return np.dtype((np.void, int(name.removeprefix("void")) // 8))
    return np.dtype("float64" if name == "bfloat16" else name)


def _host_values(values: Any, dtype: np.dtype[Any], accumulate: bool) -> np.ndarray[Any, Any]:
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


_core.Tensor.__getitem__ = tensor_getitem  # type: ignore[method-assign]
_core.Tensor.__setitem__ = index_set  # type: ignore[method-assign]
