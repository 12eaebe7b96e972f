"""What describes an op to a framework."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from nearfield._call import Array, dtype_name

if TYPE_CHECKING:
    from nearfield._primitives.kinds import Kind
    from nearfield._primitives.tracer import Tracer

#: By name, in the forms that the `nf.` function takes.
Arguments: TypeAlias = Mapping[str, Any]

#: Gives a new length that depends on the data.
Unknown: TypeAlias = Callable[[], int]


class Shaped(NamedTuple):
    """A result before it exists. Its lengths may be symbols, so they are not compared."""

    shape: tuple[int, ...]
    dtype: str


Shapes: TypeAlias = Sequence[Shaped | None]


def shaped_like(array: Array, shape: Sequence[int] | None = None) -> Shaped:
    return Shaped(tuple(array.shape if shape is None else shape), dtype_name(array.dtype))


def compute_dtype(array: Array) -> str:
    return "float64" if dtype_name(array.dtype) == "float64" else "float32"


class Engine(Protocol):
    """What a gradient rule computes with. All of it is differentiable in turn."""

    @property
    def xp(self) -> Any:
        """`torch` or `jax.numpy`. Rules use only what is spelled alike in both."""

    def apply(self, primitive: "Primitive", arguments: Arguments) -> Any: ...

    def moved(self, array: Array, like: Array) -> Array:
        """The array on the device of `like`."""

    def widened(self, indices: Array) -> Array:
        """In the widest integer type that the framework has."""

    def arange(self, count: int, like: Array) -> Array:
        """On the device of `like`."""


class Rule:
    """An op with its derivative."""

    name: str
    #: The arguments that get a gradient.
    differentiable: tuple[str, ...] = ()
    #: Those that the result varies smoothly with, but that get none. Asking for one is an error.
    refused: tuple[str, ...] = ()
    #: Which result the gradient comes from. With a slice, `backward` gets a tuple of them.
    #: `torch.library.opcheck` needs such results to come before any integers.
    smooth_result: int | slice = 0

    def run(self, arguments: Arguments) -> Any:
        """The result, or a tuple of several with None for those that were not asked for."""
        raise NotImplementedError

    def keep(self, arguments: Arguments, result: Any) -> dict[str, Any]:
        """What `backward` needs."""
        return dict(arguments)

    def backward(
        self, engine: Engine, kept: Arguments, gradient: Array, wanted: Collection[str]
    ) -> dict[str, Array]:
        """The gradients of at least the wanted arguments."""
        raise NotImplementedError

    def refuse_gradients(self, wanted: Collection[str]) -> None:
        for name in self.refused:
            if name in wanted:
                raise NotImplementedError(
                    f"{self.name}: {name} requires a gradient, which this op does not give; "
                    "detach it"
                )


class LinearRule(Rule):
    """An op that is linear in its first argument, and so has a forward mode too."""

    def forward(self, engine: Engine, kept: Arguments, tangent: Array) -> Array:
        raise NotImplementedError


class Slot(NamedTuple):
    """One flat argument."""

    name: str
    type: str  # as PyTorch's schemas spell it
    parameter: str  # that it is a part of


class Primitive(Rule):
    """An op that a compiler can record. Its first argument decides the device."""

    #: Whether a leading batch axis on the point sets means one search in each cloud.
    takes_dense_batches = False
    #: The arguments whose elements are checked like options, if they are arrays.
    read_as_numbers: tuple[str, ...] = ()

    def __init__(self, name: str, parameters: Mapping[str, "Kind"], *returns: str) -> None:
        """`returns` names the results, with a "?" after those that may be absent.

        A single one that ends in "[]" is a list.
        """
        self.name, self.parameters, self.returns = name, dict(parameters), returns
        self.slots = tuple(
            Slot(parameter + suffix, slot_type, parameter)
            for parameter, kind in parameters.items()
            for suffix, slot_type in kind.slots
        )

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        """One for each of `returns`."""
        raise NotImplementedError

    def rehearse(self, arguments: Arguments) -> None:
        """Reach the library's checks with arrays that have no elements; see `dry_run`."""
        self.run(arguments)

    def flatten(self, tracer: "Tracer", arguments: Arguments) -> list[Any]:
        """A value for each slot."""
        flat: list[Any] = []
        for name, kind in self.parameters.items():
            first = flat[0] if flat else None
            flat += kind.flatten(tracer, f"{self.name}: {name}", arguments[name], first)
        return flat

    def restore(self, flat: Sequence[Any]) -> dict[str, Any]:
        arguments, start = {}, 0
        for name, kind in self.parameters.items():
            end = start + len(kind.slots)
            arguments[name] = kind.restore(flat[start:end])
            start = end
        return arguments

    def finish(self, flat: Sequence[Any], result: Any) -> Any:
        """What the `nf.` function returns, given what `run` does."""
        return result
