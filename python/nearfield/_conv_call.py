"""A neighbour list that many calls of a convolution share."""

from collections.abc import Sequence
from typing import Any

from nearfield._neighbors import transpose_for
from nearfield._runtime import _core
from nearfield._runtime.call import Array
from nearfield._runtime.kinds import Layout


class SharedList:
    """Stands for a neighbour list in many calls of one op, with the same points and extent.

    It transposes the list only once for them, and keeps the geometry of its pairs. So its maker has
    to own the list, the points and the extent, and use it on one stream only.
    """

    never_changes = True

    # The example inputs of an exported program may hold one, by this name and with two arguments.
    def __init__(self, neighbors: Any, points_shape: Sequence[int]) -> None:
        self.neighbors = neighbors
        self._points_shape = points_shape
        self._transposed: tuple[Any, Array] | None = None
        self.geometry_cache = _core.GeometryCache()

    def _layout(self) -> Layout:
        return self.neighbors._layout()  # type: ignore[no-any-return]

    def transposed(self) -> tuple[Any, Array]:
        """What `Neighbors.transpose(return_order=True)` gives."""
        if self._transposed is None:
            self._transposed = transpose_for(self._layout(), self._points_shape)
        return self._transposed
