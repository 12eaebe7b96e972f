"""How arrays cross into the library and back, and which framework each belongs to."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

import numpy as np

from nearfield._runtime import _core

# DLPack's number for CUDA's legacy default stream, which the runtime and the frameworks call 0.
_DEFAULT_STREAM = 1

Sizes: TypeAlias = tuple[int, ...]


class Allocator(NamedTuple):
    """How a Context makes a framework's arrays. Where these are built in, it runs no Python."""

    make: Callable[[Sizes, Sizes, Any], Any]  # from a shape, row-major strides and a dtype
    dtype_named: Callable[[str], Any] = str
    address_of: Callable[[Any], int] = id
    means_full: Callable[[BaseException], bool] = lambda error: False


class Place(NamedTuple):
    """Where a call runs."""

    context: _core.Context
    device: str
    stream: int = 0
    framework: "Framework | None" = None  # whose current stream that is


@functools.cache
def default_place(device: str) -> Place:
    """The device's default stream, and nearfield's own allocator."""
    return Place(_core.Context(device), device)


def device_of(array: Any) -> str:
    return _core.device_from_dlpack(*array.__dlpack_device__())


def share(array: Any, stream: int = 0) -> _core.Tensor:
    """The array's memory, ready for use on the stream."""
    on_cuda = device_of(array).startswith("cuda")
    handle = (stream or _DEFAULT_STREAM) if on_cuda else None
    if hasattr(array, "sycl_queue"):  # dpnp and dpctl can only order a queue of their own kind
        array.sycl_queue.wait()
    try:
        capsule = array.__dlpack__(stream=handle, max_version=(1, 0))
    except TypeError:  # how a producer from before DLPack 1.0 answers
        capsule = array.__dlpack__(stream=handle)
    return _core.from_capsule(capsule)


class HomeStream(Protocol):
    """The stream on which some arrays were made."""

    def lend(self, array: Any) -> None:
        """Make it safe to read and to drop one of them on the current stream."""


class Framework:
    """By itself, for arrays that nearfield knows through the DLPack protocol alone."""

    #: Whether an op's results are its arrays already, and need no `give`.
    takes_results = False
    is_numpy = False
    #: A faster `take`, for most arrays in a call that one of them leads.
    exchange: _core.Exchange | None = None

    def place(self, array: Any) -> Place:
        return default_place(device_of(array))

    def usual_context(self, array: Any, is_layer: bool) -> _core.Context | None:
        """That of `place`, or of `on_own_threads`, if nothing speaks against using `exchange`."""
        return None

    def take(self, array: Any, place: Place) -> _core.Tensor:
        """The array's memory, ready for use at the place."""
        return share(array, place.stream)

    def dtype(self, array: Any, place: Place) -> str:
        return self.take(array, place).dtype

    def outlasts_work(self, array: Any, place: Place) -> bool:
        """Whether a dropped array's memory is only reused after the work queued at the place."""
        return False

    def give(self, result: Any, like: Any, place: Place) -> Any:
        """Turn an `nf.Tensor`, or an array from the place's allocator, into the kind of `like`."""
        # The owner of the inputs knows nothing of our stream, and may reuse them at any time.
        place.context.synchronize()
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(result)
        return result

    def begin_write(self, array: Any) -> Any:
        """The array, or a copy if `take` could not share its memory."""
        return array

    def end_write(self, array: Any, written: Any, place: Place) -> None:
        """Make what was written to the result of `begin_write` visible in the array."""
        place.context.synchronize()

    def on_own_threads(self, place: Place) -> _core.Context:
        """The place's context, on the framework's threads if it has some that spin when idle."""
        return place.context

    def home_stream(self, array: Any) -> HomeStream | None:
        """For an array that was just made, and that its owner keeps private."""
        return None

    def needs_copy(self, array: Any) -> bool:
        """Whether `take` gives a copy, since DLPack cannot describe the array."""
        return False

    def needs_gradient(self, array: Any) -> bool:
        """Whether results that depend on the array are expected to carry a gradient."""
        return False

    def has_tangent(self, array: Any) -> bool:
        """Whether that gradient is a forward-mode one."""
        return False


class Placeholder:
    """An array that is being traced, and so has a shape but no elements.

    An op checks its arguments before it allocates anything. So it is called on arrays that repeat
    one zero, with an allocator that ends the call. Bad input then raises what a plain call would.
    """

    def __init__(self, shape: Sequence[int], dtype: str) -> None:
        self.shape, self.dtype = tuple(shape), dtype

    def item(self) -> float:
        """Valid as any radius or extent."""
        return 1.0

    def tolist(self) -> Any:
        return np.ones(self.shape).tolist()


class ChecksPassed(Exception):
    pass


def _end_call(shape: Sizes, strides: Sizes, dtype: str) -> NoReturn:
    raise ChecksPassed


class _Placeholders(Framework):
    def place(self, array: Placeholder) -> Place:
        return Place(_core.Context("cpu", 0, Allocator(_end_call)), "cpu")

    def take(self, array: Placeholder, place: Place) -> _core.Tensor:
        return _core.repeated_zero(list(array.shape), array.dtype)


# The modules of `nearfield._frameworks`, by the top-level package of an array's class or of a base.
_MODULES = {
    "nearfield": "own",
    "numpy": "numpy",
    "torch": "torch",
    "cupy": "cupy",
    "jax": "jax",
    "jaxlib": "jax",
}
BY_TYPE: dict[type, Framework] = {Placeholder: _Placeholders()}
_ANY_OTHER = Framework()


def framework_of(array: object) -> Framework | None:
    """None for something that is no array."""
    kind = type(array)
    if (framework := BY_TYPE.get(kind)) is None:
        if not hasattr(kind, "__dlpack__"):
            return None
        packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
        name = next((_MODULES[package] for package in packages if package in _MODULES), None)
        module = name and importlib.import_module(f"nearfield._frameworks.{name}")
        framework = BY_TYPE[kind] = module.FRAMEWORK if module else _ANY_OTHER
    return framework


def needs_gradient(value: object) -> bool:
    framework = BY_TYPE.get(type(value)) or framework_of(value)
    return framework is not None and framework.needs_gradient(value)
