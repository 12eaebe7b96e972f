"""Arrays that nearfield knows through the DLPack protocol alone."""

import functools
from typing import Any, NamedTuple

from nearfield import _core

# DLPack's number for CUDA's legacy default stream, which the runtime and the frameworks call 0.
_DEFAULT_STREAM = 1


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


class Framework:
    """The first array of a call decides its place and the kind of its results."""

    def place(self, array: Any) -> Place:
        return default_place(device_of(array))

    def take(self, array: Any, place: Place) -> _core.Tensor:
        """The array's memory, ready for use at the place."""
        return share(array, place.stream)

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

    def needs_copy(self, array: Any) -> bool:
        """Whether `take` gives a copy, since DLPack cannot describe the array."""
        return False

    def needs_gradient(self, array: Any) -> bool:
        """Whether results that depend on the array are expected to carry a gradient."""
        return False

    def has_tangent(self, array: Any) -> bool:
        """Whether that gradient is a forward-mode one."""
        return False


FRAMEWORK = Framework()
