"""`gather` and `interpolate`, with their derivatives.

Interpolating, spreading and the dot products are the three derivatives of one sum that is linear in
features, weights and values. So the derivatives of each are the other two.
"""

from collections.abc import Collection, Sequence
from typing import Any

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._grouping import gather, interpolate
from nearfield._primitives.base import (
    Arguments,
    Engine,
    Primitive,
    Shaped,
    Shapes,
    Unknown,
    compute_dtype,
    shaped_like,
)
from nearfield._primitives.kinds import ARRAY, FLAG, INTEGERS, SCALAR, WEIGHTS, Optional


def spread(
    engine: Engine, values: Array, indices: Array, weights: Array | None, shape: Sequence[int]
) -> Array:
    """Add each row of values to the rows of zeros of this shape that it would be read from."""
    arguments = {"values": values, "indices": indices, "weights": weights, "shape": shape}
    return engine.apply(SPREAD, arguments)


def read(engine: Engine, features: Array, indices: Array, weights: Array | None) -> Array:
    """The adjoint of `spread`."""
    arguments = {"features": features, "indices": indices, "check": False}
    if weights is None:
        return engine.apply(GATHER, arguments | {"fill": 0})
    return engine.apply(INTERPOLATE, arguments | {"weights": weights})


def _dot(engine: Engine, features: Array, indices: Array, values: Array) -> Array:
    return engine.apply(_DOT, {"features": features, "indices": indices, "values": values})


def _rows_like(features: Array, leading: Sequence[int]) -> Shapes:
    return (shaped_like(features, (*leading, *features.shape[1:][-1:])),)


class _Gather(Primitive):
    differentiable = ("features",)

    def run(self, arguments: Arguments) -> Any:
        return gather(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return _rows_like(arguments["features"], arguments["indices"].shape)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        return {"indices": arguments["indices"], "shape": arguments["features"].shape}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        return {"features": spread(engine, gradient, kept["indices"], None, kept["shape"])}


class _Interpolate(Primitive):
    differentiable = ("features", "weights")

    def run(self, arguments: Arguments) -> Any:
        return interpolate(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return _rows_like(arguments["features"], arguments["indices"].shape[:-1])

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        features, indices, found = kept["features"], kept["indices"], {}
        if "features" in wanted:
            found["features"] = spread(engine, gradient, indices, kept["weights"], features.shape)
        if "weights" in wanted:
            found["weights"] = _dot(engine, features, indices, gradient)
        return found


class _Spread(Primitive):
    differentiable = ("values", "weights")

    def run(self, arguments: Arguments) -> Any:
        call = Call("gather", "gradient", arguments["values"])
        names = "values", "indices", "weights"
        arrays = (call.optional("gradient", arguments[name]) for name in names)
        return call.result(_core.spread_rows(call.context, *arrays, list(arguments["shape"])))

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return (shaped_like(arguments["values"], arguments["shape"]),)

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        weights = arguments["weights"]
        values = None if weights is None else arguments["values"]
        return {"values": values, "indices": arguments["indices"], "weights": weights}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        found = {}
        if "values" in wanted:
            found["values"] = read(engine, gradient, kept["indices"], kept["weights"])
        if "weights" in wanted:
            found["weights"] = _dot(engine, gradient, kept["indices"], kept["values"])
        return found


class _Dot(Primitive):
    differentiable = ("features", "values")

    def run(self, arguments: Arguments) -> Any:
        call = Call("interpolate", "features", arguments["features"])
        arrays = (call.tensor("gradient", arguments[name]) for name in self.parameters)
        return call.result(_core.dot_rows(call.context, *arrays))

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        return (Shaped(tuple(arguments["indices"].shape), compute_dtype(arguments["features"])),)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        features, indices, found = kept["features"], kept["indices"], {}
        if "features" in wanted:
            found["features"] = spread(engine, kept["values"], indices, gradient, features.shape)
        if "values" in wanted:
            found["values"] = read(engine, features, indices, gradient)
        return found


_PICKS = {"features": ARRAY, "indices": ARRAY}

GATHER = _Gather("gather", {**_PICKS, "fill": SCALAR, "check": FLAG}, "out")
INTERPOLATE = _Interpolate("interpolate", {**_PICKS, "weights": WEIGHTS, "check": FLAG}, "out")
SPREAD = _Spread(
    "spread_rows",
    {"values": ARRAY, "indices": ARRAY, "weights": Optional(ARRAY), "shape": INTEGERS},
    "out",
)
_DOT = _Dot("dot_rows", {**_PICKS, "values": ARRAY}, "out")

PRIMITIVES = (GATHER, INTERPOLATE, SPREAD, _DOT)
