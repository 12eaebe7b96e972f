"""A neighbour list for atoms that move a little from one step to the next."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nearfield._neighbors import Neighbors
from nearfield._ops.search import pairs_within, radius_search
from nearfield._ops.segments import segment_reduce
from nearfield._runtime import _core
from nearfield._runtime.call import Array, Call, Splits, shape_of
from nearfield._runtime.kinds import KINDS
from nearfield._runtime.tracing import tracer_of

_NAME = "VerletList"
_ENDS: tuple[Literal["min", "max"], ...] = "min", "max"


class VerletList:
    """The pairs of atoms within `radius`, from a list of those within `radius + skin`.

    `update` searches again only if an atom has moved by half the skin since the last search, or if
    the box or the number of atoms has changed. Its result always has exactly the pairs, shifts and
    distances of `nf.radius_search`, and with `sort="index"` in the same order. An atom that you
    wrap back into the box has moved far, so leave the positions unwrapped.

    Args:
        radius: The cutoff, inclusive.
        skin: At least 0. A thicker one lasts longer, and leaves more pairs to test in each step.

    The other arguments are those of `radius_search`, but an atom is not its own neighbour by
    default.
    """

    def __init__(
        self,
        radius: float,
        skin: float,
        *,
        sort: Literal["index"] | None = None,
        half: bool = False,
        exclude_self: bool = True,
        periodic: bool | Sequence[Any] | Array = True,
        point_splits: Splits | None = None,
        index_dtype: Any = "int64",
        squared: bool = False,
        return_distances: bool = True,
    ) -> None:
        self._radius, self._skin = float(radius), float(skin)
        for name, length in ("radius", self._radius), ("skin", self._skin):
            if not 0 <= length < math.inf:
                raise ValueError(f"{_NAME}: {name} must be finite and not negative, got {length}")
        if sort not in (None, "index"):
            raise ValueError(f"{_NAME}: sort must be None or 'index', got {sort!r}")
        self._search = {
            "sort": sort,
            "half": half,
            "exclude_self": exclude_self,
            "periodic": _on_host("periodic", periodic),
            "point_splits": _on_host("point_splits", point_splits),
            "index_dtype": index_dtype,
        }
        self._form: dict[str, Any] = {"squared": squared, "return_distances": return_distances}
        self._last: _Search | None = None
        self._rebuilds = 0

    @property
    def rebuilds(self) -> int:
        """How many times `update` has had to search."""
        return self._rebuilds

    def update(self, points: Array, box: Array | Sequence[Any] | None = None) -> Neighbors:
        """The neighbours of points [N, D] or [B, N, D]. On a GPU it waits.

        Distances are differentiable in points and box.
        """
        if tracer_of(points, box):
            raise TypeError(
                f"{_NAME}: update cannot be traced, since it decides from the points' values; "
                "call it outside, or use radius_search with a capacity"
            )
        call = Call(_NAME, "points", points)
        positions = call.tensor("points", points)
        vectors = None if box is None else KINDS["box"].share(call, "box", box)
        state = type(points), positions.device, positions.dtype, positions.shape, _bytes_of(vectors)
        if self._last is None or self._last.state != state or self._last.has_moved(points):
            reach = self._radius + self._skin
            found = radius_search(
                points, radius=reach, box=box, return_distances=False, **self._search
            )
            self._last = _Search(call, positions, state, found, reach, self._skin)
            self._rebuilds += 1
        return pairs_within(
            points, None, self._last.found, radius=self._radius, box=box, **self._form
        )


def _on_host(name: str, value: Any) -> Any:
    """As Python's numbers, which nothing else can change."""
    if hasattr(value, "__dlpack__"):
        value = Call(_NAME, name, value).tensor(name, value).numpy()
    return value if value is None else np.array(value).tolist()


def _bytes_of(vectors: _core.Tensor | None) -> Any:
    if vectors is None:
        return None
    return vectors.shape, vectors.dtype, vectors.numpy().tobytes()


class _Search:
    """The pairs within the reach, and where the atoms were then."""

    def __init__(
        self,
        call: Call,
        positions: _core.Tensor,
        state: tuple[Any, ...],
        found: Neighbors,
        reach: float,
        skin: float,
    ) -> None:
        self.state, self.found = state, found
        self._positions = call.copy(positions)
        *_, size, dim = positions.shape
        self._count = count = math.prod(positions.shape[:-1])
        rows = np.arange(count + 1)
        indices, splits = (
            call.copy(call.tensor("points", x)) for x in (rows[:-1] % max(size, 1), rows)
        )
        self._each_with_itself = Neighbors(indices, splits, check=False)
        # Distances are rounded, which takes a little of the skin.
        precision = np.finfo(np.float64 if positions.dtype == "float64" else np.float32)
        lengths = _largest_magnitude(call, self._positions, positions.shape[0]) + reach
        rounding = 4 * (dim + 2) * float(precision.eps) * lengths + math.sqrt(dim * precision.tiny)
        self._allowed_move = skin / 2 - rounding

    def has_moved(self, points: Array) -> bool:
        """Whether an atom has gone too far. One that is not finite always has."""
        if not self._allowed_move >= 0:
            return True
        near = pairs_within(
            points,
            self._positions,
            self._each_with_itself,
            radius=self._allowed_move,
            return_distances=False,
        )
        return bool(shape_of(near.indices)[0] < self._count)


def _largest_magnitude(call: Call, values: Array, num_rows: int) -> float:
    ends = (segment_reduce(values, end, splits=[0, num_rows], check=False) for end in _ENDS)
    return float(np.abs([call.tensor("points", end).numpy() for end in ends]).max(initial=0))
