"""What both kinds of neighbourhood share: a list that they own, and what layers derive from it."""

import contextlib
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import nearfield as nf
from nearfield._conv_call import SharedList
from nearfield._frameworks.torch import FRAMEWORK, lend
from nearfield._neighbors import transpose_for
from nearfield._pairs import PairList
from nearfield._runtime.arrays import Place
from nearfield._runtime.call import Call
from nearfield._runtime.tracing import tracer_of
from nearfield.torch._copies import deep_copy


def own_copy(value: Any, like: torch.Tensor) -> Any:
    """Of a tensor, a neighbour list or a number. Gradients come back from it in any grad mode."""
    if isinstance(value, PairList):
        arrays = {name: own_copy(getattr(value, name), like) for name in value._ARRAYS}
        return value._of({**arrays, **{name: getattr(value, name) for name in value._SIZES}})
    if isinstance(value, torch.Tensor):
        if value.requires_grad and not torch.is_grad_enabled():
            with torch.enable_grad():
                return value.clone()
        return value.clone()
    if value is None or isinstance(value, float):
        return value
    if tracer := tracer_of(like):
        return tracer.array("Neighborhood: neighbors", value)
    return Call("Neighborhood", "points", like).own_kind("neighbors", value)


def fit_for_training(points: torch.Tensor) -> contextlib.AbstractContextManager[Any]:
    """Leaves `inference_mode`, whose tensors no later backward pass could save."""
    if tracer_of(points) is None and torch.is_inference_mode_enabled():
        return torch.inference_mode(False)
    return contextlib.nullcontext()


def _stream_of(tensor: torch.Tensor) -> tuple[Place, int]:
    """The current one, and the CUDA graph that it is being captured in, or zero."""
    place = FRAMEWORK.place(tensor)
    return place, place.context.capture_id()


class _Derived:
    """What the layers on one stream share. Each part is made when it is first needed."""

    def __init__(self, pairs: "Pairs") -> None:
        self.by_center = SharedList(pairs._neighbors, pairs._points.shape)
        self._centers_shape, self._of_pairs = pairs._centers.shape, pairs._of_pairs()

    @cached_property
    def by_point(self) -> dict[str, Any]:
        found, order = self.by_center.transposed()
        moved = {name: nf.index_get(x, order, check=False) for name, x in self._of_pairs.items()}
        return {"neighbors": SharedList(found, self._centers_shape), **moved}


class Pairs:
    """An immutable list with a row of points for each centre.

    It holds copies of its inputs and hands out copies, so nothing can change what layers have
    derived from it. Each stream and each CUDA graph derives its own, so none waits for another or
    frees its memory.
    """

    #: All that it holds, in the order in which exported programs store it.
    _FIELDS: ClassVar[tuple[str, ...]] = ("_points", "_centers", "_neighbors")
    _home: tuple[Place, int] | None = None  # where it was made, if not by a compiler or a pickle

    _neighbors: Any  # which nothing else may hold

    def __init__(self, points: torch.Tensor, centers: torch.Tensor | None) -> None:
        # `torch.export` would take one tensor in two places for one input.
        self._points: torch.Tensor = own_copy(points, points)
        self._centers: torch.Tensor = own_copy(points if centers is None else centers, points)
        if tracer_of(points) is None:
            self._home = _stream_of(points)

    @property
    def points(self) -> torch.Tensor:
        """A copy of the points."""
        return self._copy_of(self._points)  # type: ignore[no-any-return]

    @property
    def centers(self) -> torch.Tensor:
        """A copy of the centres."""
        return self._copy_of(self._centers)  # type: ignore[no-any-return]

    @property
    def neighbors(self) -> Any:
        """A copy of the list, which has a row of points for each centre."""
        return self._copy_of(self._neighbors)

    def _copy_of(self, value: Any) -> Any:
        if tracer_of(self._points) is None:
            self._derived()
        return own_copy(value, self._points)

    @cached_property
    def _by_stream(self) -> dict[tuple[int, int], _Derived]:
        return {}

    def _derived(self) -> _Derived:
        """That of the current stream, which may then read all that this holds."""
        place, graph = _stream_of(self._points)
        home, home_graph = self._home or (None, 0)
        if (derived := self._by_stream.get((place.stream, graph))) is None:
            # A capture starts on an idle device, and may wait for nothing outside it.
            elsewhere = place.device != "cpu" and (home is None or home.stream != place.stream)
            if elsewhere and graph == home_graph:
                tensors = [x for x in tree_leaves(self._fields()) if isinstance(x, torch.Tensor)]
                lend([x for x in tensors if x.device == self._points.device], home, place)
            derived = _Derived(self)
            if graph or not home_graph:  # Otherwise the next replay changes the list.
                self._by_stream[place.stream, graph] = derived
        return derived

    def _of_pairs(self) -> dict[str, torch.Tensor]:
        """The op's further arguments that have a value for each pair."""
        return {}

    def _arguments(self, transposed: bool, importance: torch.Tensor | None) -> dict[str, Any]:
        """The list for an op, and what has to be in the order of its pairs."""
        # Nothing is kept while tracing, since it would outlive the trace.
        derived = None if tracer_of(self._points) else self._derived()
        if not transposed:
            neighbors = self._neighbors if derived is None else derived.by_center
            return {"neighbors": neighbors, "neighbors_importance": importance, **self._of_pairs()}
        if derived is None:
            neighbors, order = transpose_for(self._neighbors._layout(), self._points.shape)
            moved = {name: self._reordered(name, x, order) for name, x in self._of_pairs().items()}
            by_point = {"neighbors": neighbors, **moved}
        else:
            by_point, order = derived.by_point, derived.by_center.transposed()[1]
        if importance is not None:
            importance = self._reordered("neighbors_importance", importance, order)
        return {**by_point, "neighbors_importance": importance}

    def _reordered(self, name: str, values: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
        if values.shape != order.shape:
            raise ValueError(
                f"{type(self).__name__}: {name} must have shape {tuple(order.shape)} to match "
                f"the pairs, got {tuple(values.shape)}"
            )
        return nf.index_get(values, order, check=False)  # type: ignore[no-any-return]

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._FIELDS if hasattr(self, name)}

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        self = cls.__new__(cls)
        vars(self).update(fields)
        return self

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        self._derived()
        return self._of(tree_map_only(torch.Tensor, lambda x: deep_copy(x, memo), self._fields()))

    # An exported program stores its example inputs in this form, under the public names.
    def __getstate__(self) -> dict[str, Any]:
        self._derived()
        detached = tree_map_only(torch.Tensor, torch.Tensor.detach, self._fields())
        return {name[1:]: value for name, value in detached.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name[1:]] for name in self._FIELDS if name[1:] in state})
