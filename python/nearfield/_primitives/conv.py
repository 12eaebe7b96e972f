"""The four convolutions and their backward passes."""

from collections.abc import Collection, Mapping
from typing import Any

from nearfield._call import Array
from nearfield._conv_call import DIFFERENTIABLE, TRANSPOSITION, run_backward, run_forward
from nearfield._neighbors import transpose_for
from nearfield._primitives import kinds
from nearfield._primitives.base import Arguments, Engine, Primitive, Shapes, Unknown, shaped_like
from nearfield._primitives.kinds import ARRAY, FLAG, LIST, WEIGHTS, WORD, Kind, Optional
from nearfield._primitives.lists import count_rows
from nearfield._tracing import tracer_of

_SHARED = {
    "normalize": FLAG,
    "inp_importance": Optional(WEIGHTS),
    "out_importance": Optional(WEIGHTS),
    "neighbors_importance": Optional(WEIGHTS),
    "allow_tf32": FLAG,
    "check": FLAG,
}
_CONTINUOUS = {
    "features": ARRAY,
    "filters": ARRAY,
    "points": ARRAY,
    "out_points": ARRAY,
    "neighbors": LIST,
    "extent": kinds.NUMBER_OR_ARRAY,
    "coordinate_mapping": WORD,
    "interpolation": WORD,
    "align_corners": FLAG,
    "offset": Optional(kinds.NUMBERS_OR_ARRAY),
    "window": Optional(WORD),
    **_SHARED,
}
_SPARSE = {"features": ARRAY, "filters": ARRAY, "neighbors": LIST, "kernel_index": ARRAY, **_SHARED}


class _Gradients(Primitive):
    """`wanted` has a flag for each result.

    It counts as differentiable, so that a second derivative is an error and never silently zero.
    """

    def __init__(self, op: str, parameters: Mapping[str, Kind]) -> None:
        self._op = op
        self.names = tuple(name for name in DIFFERENTIABLE if name in parameters)
        self.differentiable = (*self.names, "out_gradient")
        more = {"out_gradient": WEIGHTS, "wanted": kinds.FLAGS}
        more |= dict.fromkeys(TRANSPOSITION, Optional(ARRAY))
        results = (f"{name}_gradient?" for name in self.names)
        super().__init__(f"{op}_backward", {**parameters, **more}, *results)

    def _wanted(self, arguments: Arguments) -> list[str]:
        return [name for name, flag in zip(self.names, arguments["wanted"], strict=True) if flag]

    def run(self, arguments: Arguments) -> Any:
        wanted = self._wanted(arguments)
        found = run_backward(self._op, arguments, arguments["out_gradient"], wanted)
        return tuple(found.get(name) for name in self.names)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        wanted = self._wanted(arguments)
        return [shaped_like(arguments[name]) if name in wanted else None for name in self.names]

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        return {}

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        raise NotImplementedError(f"{self._op}: there are no second derivatives")


class _Convolution(Primitive):
    refused = ("extent", "offset")

    def __init__(self, name: str, parameters: Mapping[str, Kind]) -> None:
        super().__init__(name, parameters, "out")
        self.gradients = _Gradients(name, parameters)
        self.differentiable = self.gradients.names

    def run(self, arguments: Arguments) -> Any:
        return run_forward(self.name, arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        features = arguments["features"]
        if "out_points" in arguments:
            rows = arguments["out_points"].shape[:-1]
        elif features.ndim == 3:
            clouds = features.shape[0]
            rows = clouds, count_rows(arguments["neighbors"]) // max(clouds, 1)
        else:
            rows = (count_rows(arguments["neighbors"]),)
        return (shaped_like(features, (*rows, arguments["filters"].shape[-1])),)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        flags = [name in wanted for name in self.differentiable]
        arguments = {**kept, "out_gradient": gradient, "wanted": flags, "check": False}
        arguments |= dict.fromkeys(TRANSPOSITION)
        if "features" in wanted and tracer_of(gradient) is not None:
            arguments |= _transposition(kept["neighbors"], kept["features"])
        return dict(zip(self.differentiable, engine.apply(self.gradients, arguments), strict=True))


def _transposition(neighbors: Any, features: Array) -> dict[str, Array]:
    """As an op of its own, which a compiler merges among the layers that share a list."""
    found = getattr(neighbors, "neighbors", neighbors)._layout()
    found._index_bound = 0  # The forward pass has checked it.
    by_point, order = transpose_for(found, features.shape)
    return dict(zip(TRANSPOSITION, (by_point.indices, by_point.splits, order), strict=True))


CONVOLUTIONS = {
    name: _Convolution(name, parameters)
    for op, parameters in (("continuous_conv", _CONTINUOUS), ("sparse_conv", _SPARSE))
    for name in (op, f"{op}_transpose")
}

PRIMITIVES = (*CONVOLUTIONS.values(), *(op.gradients for op in CONVOLUTIONS.values()))
