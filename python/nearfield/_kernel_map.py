"""Which input voxel each cell of a kernel meets at each output voxel."""

from collections.abc import Mapping
from typing import Any, Self

from nearfield._runtime.arrays import HomeStream, framework_of
from nearfield._runtime.call import Array
from nearfield._runtime.tracing import tracer_of


def home_stream_of(array: Array) -> HomeStream | None:
    if tracer_of(array) is not None or (framework := framework_of(array)) is None:
        return None
    return framework.home_stream(array)


def map_length(inputs: int, outputs: int, cells: int, lists: int, pairs: int | None) -> int:
    """That of src/core/map_layout.h. A submanifold map has no table of `inputs`, so pass 0."""

    def table(rows: int) -> int:
        return (rows + 255) // 256 * (256 * (1 + cells) + 16 * ((cells + 31) // 32))

    if pairs is None:
        return table(outputs)
    return table(outputs) + table(inputs) + 4 * ((pairs + 1) // 2) + 2 * (lists + 1)


class KernelMap:
    """What `submanifold_map`, `strided_map` and `transposed_map` give.

    It is an immutable value, for any number of layers and their gradients, and does not refer to
    the coordinates that it was made from. Under PyTorch any streams may use it.
    """

    # Frameworks take it apart in this order, and pickles and exported programs store it.
    _ARRAYS = ("_data", "_coordinates", "_overflow")
    _SIZES = ("_num_inputs", "_num_outputs", "_num_cells", "_form", "_forward_only", "_shape")
    __slots__ = (*_ARRAYS, *_SIZES, "_home")

    _data: Array
    _coordinates: Array | None
    _overflow: Array | None
    _num_inputs: int
    _num_outputs: int
    _num_cells: int
    _form: str
    _forward_only: bool
    _shape: tuple[int, ...] | None
    _home: HomeStream | None

    def __init__(self) -> None:
        raise TypeError("a KernelMap comes from submanifold_map, strided_map or transposed_map")

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> Self:
        """Unchecked, and with None for what is left out."""
        self = object.__new__(cls)
        for name in (*cls._ARRAYS, *cls._SIZES, "_home"):
            setattr(self, name, fields.get(name))
        return self

    @property
    def num_inputs(self) -> int:
        return self._num_inputs

    @property
    def num_outputs(self) -> int:
        return self._num_outputs

    @property
    def num_cells(self) -> int:
        return self._num_cells

    @property
    def forward_only(self) -> bool:
        """Whether it lacks what gradients and `inverse` need."""
        return self._forward_only

    @property
    def coordinates(self) -> Array | None:
        """[M, 1 + D] int32: the outputs of a strided or transposed map, or else None.

        They are distinct, and sorted by batch index and then by position. The map never reads them.
        """
        return self._coordinates

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The grid of those, if the inputs have a `shape`."""
        return None if self._shape is None else tuple(self._shape)

    @property
    def overflow(self) -> Array | None:
        """With a `capacity`, a 0-d int64 on the device: how many sites did not fit."""
        return self._overflow

    def inverse(self) -> "KernelMap":
        """The same pairs in the same cells, from the outputs back to the inputs. Does no work."""
        if self._form == "submanifold":
            raise ValueError("inverse: the map must not be a submanifold map")
        if self._forward_only:
            raise ValueError("inverse: the map must not be forward_only")
        return self._of(
            {
                "_data": self._data,
                "_num_inputs": self._num_outputs,
                "_num_outputs": self._num_inputs,
                "_num_cells": self._num_cells,
                "_form": "generated" if self._form == "inverse" else "inverse",
                "_forward_only": False,
                "_home": self._home,
            }
        )

    def _lend_to_current_stream(self) -> None:
        if self._home is not None and tracer_of(self._data) is None:
            self._home.lend(self._data)

    def _arguments(self) -> dict[str, Any]:
        """As an op takes it."""
        self._lend_to_current_stream()
        return {
            "kernel_map": self._data,
            "num_inputs": self._num_inputs,
            "num_outputs": self._num_outputs,
            "num_cells": self._num_cells,
            "form": self._form,
        }

    def __getstate__(self) -> dict[str, Any]:
        self._lend_to_current_stream()
        return {name: getattr(self, name) for name in self._ARRAYS + self._SIZES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._home = home_stream_of(self._data)

    def __repr__(self) -> str:
        return (
            f"KernelMap(inputs={self._num_inputs}, outputs={self._num_outputs}, "
            f"cells={self._num_cells})"
        )
