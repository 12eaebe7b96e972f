"""Hands any of the four convolutions, or its backward pass, to the library."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._frameworks import framework_of
from nearfield._neighbors import transpose_for
from nearfield._tracing import differentiate, tracer_of

_IMPORTANCES = ("inp_importance", "out_importance", "neighbors_importance")

#: The arguments that have gradients, in the library's order.
DIFFERENTIABLE = ("features", "filters", "points", "out_points", *_IMPORTANCES)

#: Further arguments of a backward pass, which spare it transposing the list.
TRANSPOSITION = ("transposed_indices", "transposed_splits", "transposed_order")

_ARRAYS = (*DIFFERENTIABLE, "extent", "offset", "kernel_index")


class SharedList:
    """Stands for a neighbour list in many calls of one op, with the same points and extent.

    It transposes the list only once for them, and keeps the geometry of its pairs. So its maker has
    to own the list, the points and the extent, and use it on one stream only.
    """

    # The example inputs of an exported program may hold one, by this name and with two arguments.
    def __init__(self, neighbors: Any, points_shape: Sequence[int]) -> None:
        self.neighbors = neighbors
        self._points_shape = points_shape
        self._transposed: tuple[Any, Array] | None = None
        self.taps = _core.SharedTaps()

    def _fields(self, call: Call) -> Any:
        return self.neighbors._fields(call)

    def transposed(self) -> tuple[Any, Array]:
        """What `Neighbors.transpose(return_order=True)` gives."""
        if self._transposed is None:
            self._transposed = transpose_for(self.neighbors, self._points_shape)
        return self._transposed


def convolve(op: str, arguments: Mapping[str, Any]) -> Array:
    """`arguments` holds every parameter of the function named `op`."""
    if tracer := tracer_of(*_arrays_in(arguments)):
        return tracer.call(op, arguments)
    for name in DIFFERENTIABLE:
        value = arguments.get(name)
        framework = None if value is None else framework_of(value)
        if framework is not None and framework.needs_gradient(value):
            if framework_of(arguments["features"]) is not framework:
                raise TypeError(
                    f"{op}: features must be a PyTorch tensor, since {name} requires a gradient, "
                    f"got {type(arguments['features']).__name__}"
                )
            return differentiate(op, **arguments)
    return run_forward(op, arguments)


def find_gradients(
    op: str, arguments: Mapping[str, Any], out_gradient: Array, names: Collection[str]
) -> dict[str, Array]:
    """As `run_backward`, also while tracing."""
    tracer = tracer_of(out_gradient, *_arrays_in(arguments))
    if tracer is None:
        return run_backward(op, arguments, out_gradient, names)
    known = [name for name in DIFFERENTIABLE if name in arguments]
    given = {**arguments, "out_gradient": out_gradient}
    given = {name: tracer.detached(x) if tracer.owns(x) else x for name, x in given.items()}
    given |= {"wanted": [name in names for name in known], **dict.fromkeys(TRANSPOSITION)}
    found = dict(zip(known, tracer.call(f"{op}_backward", given), strict=True))
    return {name: found[name] for name in names}


def _arrays_in(arguments: Mapping[str, Any]) -> list[Any]:
    return [*map(arguments.get, _ARRAYS), getattr(arguments["neighbors"], "_indices", None)]


def run_forward(op: str, arguments: Mapping[str, Any]) -> Array:
    call = Call(op, "features", arguments["features"])
    return call.result(_run(call, op, arguments, None))


def run_backward(
    op: str, arguments: Mapping[str, Any], out_gradient: Array, names: Collection[str]
) -> dict[str, Array]:
    call = Call(op, "features", arguments["features"])
    wanted = [name in names for name in DIFFERENTIABLE]
    found = _run(call, op, arguments, (call.tensor("out_gradient", out_gradient), wanted))
    by_name = dict(zip(DIFFERENTIABLE, found, strict=True))
    return {name: call.result(by_name[name]) for name in names}


def _run(call: Call, op: str, arguments: Mapping[str, Any], backward: Any) -> Any:
    neighbors, normalize = arguments["neighbors"], bool(arguments["normalize"])
    if not callable(getattr(neighbors, "_fields", None)):
        raise TypeError(f"{op}: neighbors must be an nf.Neighbors, got {type(neighbors).__name__}")
    transposed = op.endswith("_transpose")
    transposition: tuple[Any, ...] | None = None
    if isinstance(neighbors, SharedList) and (backward or (transposed and normalize)):
        by_point, order = neighbors.transposed()
        transposition = (*by_point._fields(call)[:2], call.tensor("neighbors", order))
    elif backward and arguments.get(TRANSPOSITION[0]) is not None:
        transposition = tuple(call.tensor(name, arguments[name]) for name in TRANSPOSITION)

    common = (
        call.context,
        transposed,
        backward,
        call.tensor("features", arguments["features"]),
        call.tensor("filters", arguments["filters"]),
        neighbors._fields(call),
        transposition,
        neighbors.taps if isinstance(neighbors, SharedList) else None,
        [call.optional(name, arguments[name]) for name in _IMPORTANCES],
        normalize,
        bool(arguments["allow_tf32"]),
        bool(arguments["check"]),
    )
    if op.startswith("sparse"):
        return _core.sparse_conv(*common, call.tensor("kernel_index", arguments["kernel_index"]))
    return _core.continuous_conv(
        *common,
        call.tensor("points", arguments["points"]),
        call.tensor("out_points", arguments["out_points"]),
        call.number_or_tensor("extent", arguments["extent"], differentiable=True),
        arguments["coordinate_mapping"],
        arguments["interpolation"],
        bool(arguments["align_corners"]),
        _offset(call, op, arguments["offset"]),
        arguments["window"],
    )


def _offset(
    call: Call, op: str, offset: Array | Sequence[float] | None
) -> _core.Tensor | list[float]:
    if offset is None:
        return [0.0, 0.0, 0.0]
    if not isinstance(offset, list | tuple):
        return call.tensor("offset", offset, differentiable=True)
    if len(offset) != 3 or not all(isinstance(shift, Real) for shift in offset):
        raise ValueError(f"{op}: offset must be three numbers, got {offset!r}")
    return [float(shift) for shift in offset]
