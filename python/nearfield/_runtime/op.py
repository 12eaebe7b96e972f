"""An op of the library's registry, with what only Python can say: shapes and gradients."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from nearfield._runtime import _core, plugins
from nearfield._runtime.arrays import BY_TYPE, ChecksPassed, needs_gradient
from nearfield._runtime.call import Array, Call, dtype_name
from nearfield._runtime.index import INDEX
from nearfield._runtime.kinds import KINDS, Layout, without_allocation
from nearfield._runtime.tracing import PLAIN, Tracer, tracer_of

Result = TypeVar("Result")

#: By name, in the forms that their kinds take.
Arguments: TypeAlias = Mapping[str, Any]
Gradients: TypeAlias = dict[str, Array]
Names: TypeAlias = Collection[str]

#: Every op, by name. Each enters itself.
OPS: "dict[str, Op[Any]]" = {}


class Shaped(NamedTuple):
    """A result before it exists. Its lengths may be symbols, so they are not compared."""

    shape: tuple[int, ...]
    dtype: str


Shapes: TypeAlias = Sequence[Shaped | None]


def shaped_like(array: Array, shape: Sequence[int] | None = None) -> Shaped:
    return Shaped(tuple(array.shape if shape is None else shape), dtype_name(array.dtype))


def compute_dtype(array: Array) -> str:
    return "float64" if dtype_name(array.dtype) == "float64" else "float32"


class Slot(NamedTuple):
    """One flat argument."""

    name: str
    type: str  # as PyTorch's schemas spell it
    parameter: str  # that it is a part of
    is_added: bool  # so that stored programs may lack it


class Op(Generic[Result]):
    """A subclass gives `shapes`, and `backward` if there is a gradient."""

    #: The arguments that get a gradient.
    differentiable: tuple[str, ...] = ()
    #: Those that the results vary smoothly with, but that get none. Asking for one is an error.
    refused: tuple[str, ...] = ()
    #: Which result the gradient comes from. With a slice, `backward` gets several, with None for
    #: zeros. `torch.library.opcheck` needs such results to come before any integers.
    smooth_result: int | slice = 0
    #: Whether it is linear in its first argument, so that `tangent` gives a forward mode.
    is_linear = False
    #: The point sets on which a leading batch axis means one call for each cloud.
    dense_batch: tuple[str, ...] = ()
    #: See LayerOp.
    is_layer = False

    def __init__(self, name: str) -> None:
        self._described = described = _core.Op(name)
        self.name, self.label, self.returns = name, described.label, tuple(described.results)
        kinds = {**KINDS, "index": INDEX}
        self._share = tuple(kinds[kind].share for _, kind, _ in described.parameters)
        traced = [row for row in described.parameters if row[2] != "direct"]
        self.parameters = {name: kinds[kind] for name, kind, _ in traced}
        self._optional = tuple(name for name, _, presence in traced if presence != "required")
        self.slots = tuple(
            Slot(
                name + suffix,
                form if presence == "required" else form.rstrip("?") + "?",
                name,
                presence == "added",
            )
            for name, kind, presence in traced
            for suffix, form in kinds[kind].slots
        )
        scalars = (at for at, slot in enumerate(self.slots) if slot.type.startswith("Scalar"))
        self.scalar_slot = next(scalars, None)
        self._first = traced[0][0]
        self._compound = tuple(name for name, kind in self.parameters.items() if kind.is_compound)
        self._arrays = tuple(
            slot.parameter
            for slot in self.slots
            if "Tensor" in slot.type and slot.parameter not in self._compound
        )
        self._watched = self.refused + self.differentiable
        self._invoke = described.invoke
        own = type(self)
        self._needs_no_call = not self._compound and own.begin is Op.begin and own.run is Op.run
        OPS[name] = self

    def dispatch(self, **arguments: Any) -> Result:
        """Run the op, record it, or give it to autograd. Every call pays for these lines."""
        is_plain = not self._compound
        for name in self._arrays:
            if (kind := type(arguments[name])) not in PLAIN:
                is_plain = False
                break
        if not is_plain:
            if self._arrays and hasattr(kind, "__torch_dispatch__"):  # see `tracer_of`
                tracer = plugins.torch.tracer_for(kind)
            else:
                tracer = self.tracer_of(arguments)
            if tracer is not None:
                return self.record(tracer, arguments)
            if self._needs_no_call and (found := self._run_without_call(arguments)) is not None:
                return self.finish(arguments, found)
        call = self.begin(arguments)
        if not is_plain:
            for name in self._watched:
                if type(value := arguments[name]) not in PLAIN and needs_gradient(value):
                    return self.finish(arguments, self._differentiate(call, arguments))
        return self.finish(arguments, self.run(call, arguments))

    def _run_without_call(self, arguments: Arguments) -> Any:
        """The results, if the library takes all arguments as they are, and so needs no `Call`."""
        first = arguments[self._first]
        if (framework := BY_TYPE.get(type(first))) is None or framework.exchange is None:
            return None
        for name in self._watched:
            if type(value := arguments[name]) not in PLAIN and needs_gradient(value):
                return None
        context = framework.usual_context(first, self.is_layer)
        return context and self._invoke(context, arguments, (), None, False, framework.exchange)

    def tracer_of(self, arguments: Arguments) -> Tracer | None:
        for name in self._arrays:
            if (kind := type(arguments[name])) not in PLAIN:
                if hasattr(kind, "__torch_dispatch__"):  # PyTorch traces all its tensors or none.
                    return plugins.torch.tracer_for(kind)  # type: ignore[no-any-return]
                if tracer := tracer_of(arguments[name]):
                    return tracer
        for name in self._compound:
            if tracer := tracer_of(*self.parameters[name].arrays(arguments[name])):
                return tracer
        return None

    def record(self, tracer: Tracer, arguments: Arguments) -> Result:
        flat = self.flatten(tracer, arguments)
        return self.finish(self.restore(flat), tracer.bind(self, flat))

    def begin(self, arguments: dict[str, Any]) -> Call:
        """The first array decides the device and the kind of the results."""
        first = arguments[self._first]
        if self._first in self._compound:
            return Call(self.label, "indices", self.parameters[self._first].arrays(first)[0])
        call = Call(self.label, self._first, first)
        if self.is_layer:
            call.use_framework_threads()
        return call

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        """One for each of `returns`, with None for those that were not asked for."""
        return call.invoke(self._described, arguments, self._share)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> Result:
        """What the `nf.` function returns."""
        return results[0] if len(self.returns) == 1 else tuple(results)  # type: ignore[return-value]

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        """One for each of `returns`."""
        raise NotImplementedError

    def length(self, tracer: Tracer, capacity: int | None) -> int:
        """Of a result that depends on the data, unless it has a capacity."""
        if capacity is None:
            return tracer.unknown_size(f"{self.label}: capacity must be given")
        return capacity

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        """What `backward` needs."""
        return dict(arguments)

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        """The gradients of at least the wanted arguments, by means that are differentiable too."""
        raise NotImplementedError

    def tangent(self, kept: Arguments, tangent: Array) -> Array:
        raise NotImplementedError

    def varies_with(self, arguments: Arguments) -> Sequence[tuple[str, ...]]:
        """For each of the first results, the arguments that its gradient reaches."""
        return [self.differentiable]

    def refuse_gradients(self, wanted: Names) -> None:
        for name in self.refused:
            if name in wanted:
                raise NotImplementedError(
                    f"{self.label}: {name} requires a gradient, which this op cannot give; "
                    "detach it, or call under torch.no_grad()"
                )

    def _differentiate(self, call: Call, arguments: dict[str, Any]) -> Sequence[Any]:
        """Only PyTorch's arrays ask for a gradient without being traced."""
        tracer, wanted, reached = plugins.torch, [], sum(self.varies_with(arguments), ())
        for name in self._watched:
            if type(value := arguments[name]) not in PLAIN and needs_gradient(value):
                if name in reached:
                    call.require_carrier(name, value, forward_mode=self.is_linear)
                    wanted.append(name)
                else:
                    self.refuse_gradients([name])
        if not wanted:
            return self.run(call, arguments)
        ready = type(None), float, type(arguments[wanted[0]])
        for name in self._arrays:
            if type(value := arguments[name]) not in ready:
                arguments[name] = self.parameters[name].adopt(call, tracer, name, value)
        for name in self._compound:
            arguments[name] = self.parameters[name].adopt(call, tracer, name, arguments[name])
        return tracer.differentiate(self, arguments, call, wanted)  # type: ignore[no-any-return]

    def flatten(self, tracer: Tracer, arguments: Arguments) -> list[Any]:
        """A value for each slot."""
        flat: list[Any] = []
        for name, kind in self.parameters.items():
            if name in self._optional and arguments[name] is None:
                flat += [None] * len(kind.slots)
            else:
                flat += kind.flatten(
                    tracer, f"{self.label}: {name}", arguments[name], flat[0] if flat else None
                )
        return flat

    def restore(self, flat: Sequence[Any]) -> dict[str, Any]:
        """Added slots may be missing from the end."""
        arguments, start = {}, 0
        for name, kind in self.parameters.items():
            end = start + len(kind.slots)
            arguments[name] = kind.restore(flat[start:end])
            start = end
        return arguments

    def maps_to_dense_batch(self, flat: Sequence[Any]) -> bool:
        """Whether stacks of all its arrays are a dense batch, which one call can take."""
        given = [slot for slot, value in zip(self.slots, flat, strict=True) if value is not None]
        arrays = [slot.name for slot in given if "Tensor" in slot.type]
        by_cloud = any(slot.name.endswith("_list") for slot in given)
        return set(arrays) <= set(self.dense_batch) and flat[0].ndim == 2 and not by_cloud

    def dry_run(self, flat: Sequence[Any]) -> None:
        """Run the library's own checks while tracing, with a Placeholder for each array."""
        arguments = self.restore(flat)
        if "check" in arguments:
            arguments["check"] = False
        for name, value in arguments.items():
            if isinstance(value, Layout):
                arguments[name] = without_allocation(value)
        with contextlib.suppress(ChecksPassed):
            self.rehearse(arguments)

    def rehearse(self, arguments: dict[str, Any]) -> None:
        """For an op that allocates before its checks end, or cannot check a Placeholder."""
        self.run(self.begin(arguments), arguments)


class LayerOp(Op[Result]):
    """An op that runs between a framework's own, and so on its threads.

    Other ops leave those alone: once started, OpenMP's threads make PyTorch hang after a fork.
    """

    is_layer = True
