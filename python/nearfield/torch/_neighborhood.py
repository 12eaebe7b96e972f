"""The search that continuous layers share."""

from typing import Any

import torch

import nearfield as nf
from nearfield._pairs import PairList
from nearfield._runtime.tracing import tracer_of
from nearfield.torch._pairs import Pairs, fit_for_training, own_copy
from nearfield.torch._pytrees import register_pytree
from nearfield.torch._sizes import check_points, positive


class Neighborhood(Pairs):
    """The points within half an extent of each centre, for the continuous layers.

    `ContinuousConv` goes from the points to the centres, and `ContinuousConvTranspose` back.
    Gradients reach both. It owns a copy of its arguments and never changes, so make a new one when
    they move. Any streams may use it.

    Args:
        points: [N, 3], or [B, N, 3].
        centers: [M, 3], or [B, M, 3]. By default the points.
        extent: The filter's diameter: a number, or one for each centre.
        neighbors: The result of a search of your own, to use in place of the radius search. With
            it, `extent` may also be [1 or M, 3].
        **search: For `nf.radius_search`, such as `exclude_self`, `point_splits` or `capacity`.
    """

    _FIELDS = (*Pairs._FIELDS, "_extent")

    def __init__(
        self,
        points: torch.Tensor,
        centers: torch.Tensor | None = None,
        *,
        extent: float | torch.Tensor,
        neighbors: Any = None,
        **search: Any,
    ) -> None:
        check_points("Neighborhood", points, centers)
        queries = points if centers is None else centers
        extent = _checked_extent(extent, queries, per_axis=neighbors is not None)
        if neighbors is not None and search:
            raise TypeError(f"Neighborhood: {min(search)} has no effect when neighbors is given")
        if neighbors is not None and not isinstance(neighbors, PairList):
            raise TypeError(
                f"Neighborhood: neighbors must come from a search, got {type(neighbors).__name__}"
            )
        with fit_for_training(points):
            super().__init__(points, centers)
            self._extent: float | torch.Tensor = own_copy(extent, points)
            if neighbors is None:
                self._neighbors = self._search(centers is not None, search)
            else:
                self._neighbors = own_copy(neighbors, points)

    def _search(self, has_centers: bool, options: dict[str, Any]) -> nf.Neighbors:
        radius = self._extent / 2
        if isinstance(radius, torch.Tensor) and radius.ndim > 0:
            radius = radius.detach().reshape(self._centers.shape[:-1])
        sets = [self._points, self._centers] if has_centers else [self._points]
        if not options.get("return_distances"):
            sets = [points.detach() for points in sets]
        defaults: dict[str, Any] = {"index_dtype": "int32", "return_distances": False}
        return nf.radius_search(*sets, radius=radius, **defaults | options)

    @property
    def extent(self) -> float | torch.Tensor:
        """A number, or a copy of the matrix that the ops take."""
        return self._copy_of(self._extent)  # type: ignore[no-any-return]


register_pytree(
    Neighborhood, "nearfield.torch.Neighborhood", Neighborhood._FIELDS, Neighborhood._of
)


def _checked_extent(extent: Any, centers: torch.Tensor, per_axis: bool) -> float | torch.Tensor:
    """A number, or a matrix as the ops take it."""
    if isinstance(extent, torch.Tensor) and extent.ndim == 0 and tracer_of(extent):
        return extent  # The ops check it once it has a value.
    if not isinstance(extent, torch.Tensor) or extent.ndim == 0:
        return positive("Neighborhood", "extent", extent)
    if extent.shape == centers.shape[:-1]:
        return extent.reshape(-1, 1)
    if not per_axis:
        raise ValueError(
            f"Neighborhood: extent must be a number or have shape {tuple(centers.shape[:-1])} to "
            f"match the centres, got {tuple(extent.shape)}"
        )
    return extent
