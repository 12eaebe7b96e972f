"""Searches that layers share."""

import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self

import torch

import nearfield as nf
from nearfield._conv_call import SharedList
from nearfield._frameworks.torch_pytrees import register_pytree
from nearfield._neighbors import transpose_pairs
from nearfield._tracing import tracer_of
from nearfield.torch._sizes import kernel_shape


class _Pairs:
    """A list with a row of points for each centre. It is transposed once, when first needed.

    Nothing is kept while tracing, since it would outlive the trace.
    """

    def __init__(self, neighbors: Any, points: torch.Tensor, centers: torch.Tensor) -> None:
        self.neighbors = neighbors
        self.points, self.centers = points, centers

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        self = cls.__new__(cls)
        vars(self).update(fields)
        return self

    @cached_property
    def _by_center(self) -> SharedList:
        return SharedList(self.neighbors, self.points.shape[-2])

    @cached_property
    def _by_point(self) -> SharedList:
        return SharedList(self._by_center.transposed()[0], self.centers.shape[-2])

    def _shared_list(self, transposed: bool) -> SharedList:
        shared = self._by_point if transposed else self._by_center
        tensors = self.points, self.centers, getattr(self, "extent", None)
        versions = [
            x._version for x in tensors if isinstance(x, torch.Tensor) and not x.is_inference()
        ]
        shared.keep_geometry_for(versions)
        return shared

    def _arguments(self, transposed: bool, importance: torch.Tensor | None) -> dict[str, Any]:
        """The list for an op, and what has to be in the order of its pairs."""
        neighbors, order = self.neighbors, None
        if tracer_of(self.points) is None:
            neighbors = self._shared_list(transposed)
            order = self._by_center.transposed()[1] if transposed else None
        elif transposed:
            neighbors, order = transpose_pairs(neighbors, self.points.shape[-2])
        if order is not None and importance is not None:
            importance = self._reordered("neighbors_importance", importance, order)
        return {"neighbors": neighbors, "neighbors_importance": importance, **self._cells(order)}

    def _cells(self, order: torch.Tensor | None) -> dict[str, Any]:
        return {}

    def _reordered(self, name: str, values: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
        if values.shape != order.shape:
            raise ValueError(
                f"{type(self).__name__}: {name} must have shape {tuple(order.shape)} to match "
                f"the pairs, got {tuple(values.shape)}"
            )
        return nf.index_get(values, order, check=False)  # type: ignore[no-any-return]


class Neighborhood(_Pairs):
    """The points within half an extent of each centre, for the continuous layers.

    `ContinuousConv` goes from the points to the centres, and `ContinuousConvTranspose` back.
    Gradients reach both. Make a new one when they move.

    Args:
        points: [N, 3], or [B, N, 3].
        centers: [M, 3], or [B, M, 3]. By default the points.
        extent: The filter's diameter: a number, or one for each centre.
        neighbors: The result of a search of your own, to use in place of the radius search. With
            it, `extent` may also be [1 or M, 3].
        **search: For `nf.radius_search`, such as `exclude_self`, `point_splits` or `capacity`.

    Attributes:
        neighbors: A row of points for each centre.
    """

    def __init__(
        self,
        points: torch.Tensor,
        centers: torch.Tensor | None = None,
        *,
        extent: float | torch.Tensor,
        neighbors: Any = None,
        **search: Any,
    ) -> None:
        _check_points("Neighborhood", points, centers)
        own_centers = points if centers is None else centers
        self.extent = _checked_extent(extent, own_centers, per_axis=neighbors is not None)
        if neighbors is None:
            radius = self.extent / 2
            if isinstance(radius, torch.Tensor) and radius.ndim > 0:
                radius = radius.detach().reshape(own_centers.shape[:-1])
            defaults: dict[str, Any] = {"index_dtype": "int32", "return_distances": False}
            neighbors = nf.radius_search(
                points.detach(),
                None if centers is None else centers.detach(),
                radius=radius,
                **defaults | search,
            )
        elif search:
            raise TypeError(f"Neighborhood: {min(search)} has no effect when neighbors is given")
        super().__init__(neighbors, points, own_centers)


class VoxelNeighborhood(_Pairs):
    """The points in the voxels around each centre's voxel, for the sparse layers.

    A position p lies in the voxel `floor(p / voxel_size)`, with no tolerance, so give the centres
    of voxels or their integer coordinates. A kernel of size K covers the steps from
    `-((K - 1) // 2)` to `K // 2`. `SparseConv` goes from the points to the centres, and
    `SparseConvTranspose` back.

    Args:
        points: [N, 3], or [B, N, 3]. Those in the same voxel add up.
        centers: [M, 3], or [B, M, 3]. By default the points.
        kernel_size: One size, or three as z, y, x.
        voxel_size: The edge of a voxel.
        point_splits: The clouds of a ragged batch.
        query_splits: Likewise for the centres.

    Attributes:
        neighbors: A row of points for each centre.
        kernel_index: [P] int32: the cell of each pair.
    """

    def __init__(
        self,
        points: torch.Tensor,
        centers: torch.Tensor | None = None,
        *,
        kernel_size: int | Sequence[int],
        voxel_size: float = 1.0,
        point_splits: torch.Tensor | Sequence[int] | None = None,
        query_splits: torch.Tensor | Sequence[int] | None = None,
    ) -> None:
        _check_points("VoxelNeighborhood", points, centers)
        self.kernel_size = kernel_shape("VoxelNeighborhood", kernel_size)
        edge = _positive("VoxelNeighborhood", "voxel_size", voxel_size)
        voxels = _voxels(points, edge)
        center_voxels = voxels if centers is None else _voxels(centers, edge)
        found = nf.radius_search(
            voxels,
            None if centers is None else center_voxels,
            radius=max(self.kernel_size) // 2,
            metric="linf",
            point_splits=point_splits,
            query_splits=query_splits,
            return_distances=False,
        )
        rows, indices = found.query_indices(), found.indices
        if points.ndim == 3:
            indices = indices + rows // center_voxels.shape[1] * voxels.shape[1]
        steps = (voxels.reshape(-1, 3)[indices] - center_voxels.reshape(-1, 3)[rows]).int()

        # The search covers a cube, which an even or a flat kernel does not fill.
        sizes = steps.new_tensor(self.kernel_size[::-1])
        cells = steps + (sizes - 1) // 2
        inside = ((cells >= 0) & (cells < sizes)).all(dim=1)
        x, y, z = cells[inside].unbind(dim=1)
        self.kernel_index = (z * self.kernel_size[1] + y) * self.kernel_size[2] + x
        kept_before = torch.nn.functional.pad(inside.cumsum(0), (1, 0))
        neighbors = nf.Neighbors(
            found.indices[inside].int(), kept_before[found.splits], check=False
        )
        neighbors._index_bound, neighbors._num_clouds = found._index_bound, found._num_clouds
        super().__init__(neighbors, points, points if centers is None else centers)

    @cached_property
    def _kernel_index_by_point(self) -> torch.Tensor:
        return self._reordered("kernel_index", self.kernel_index, self._by_center.transposed()[1])

    def _cells(self, order: torch.Tensor | None) -> dict[str, Any]:
        if order is None:
            return {"kernel_index": self.kernel_index}
        if tracer_of(order) is None:
            return {"kernel_index": self._kernel_index_by_point}
        return {"kernel_index": self._reordered("kernel_index", self.kernel_index, order)}


for _kind, _own in (
    (Neighborhood, ["extent"]),
    (VoxelNeighborhood, ["kernel_index", "kernel_size"]),
):
    _fields = ("points", "centers", "neighbors", *_own)
    register_pytree(_kind, f"nearfield.torch.{_kind.__name__}", _fields, _kind._of)


def _check_points(owner: str, points: torch.Tensor, centers: torch.Tensor | None) -> None:
    for name, given in (("points", points), ("centers", points if centers is None else centers)):
        if not isinstance(given, torch.Tensor):
            raise TypeError(f"{owner}: {name} must be a tensor, got {type(given).__name__}")
        if given.ndim not in (2, 3) or given.shape[-1] != 3:
            raise ValueError(
                f"{owner}: {name} must have shape (N, 3) or (B, N, 3), got {tuple(given.shape)}"
            )


def _positive(owner: str, name: str, value: Any) -> float:
    if not (isinstance(value, Real) or (isinstance(value, torch.Tensor) and value.ndim == 0)):
        raise TypeError(f"{owner}: {name} must be a number, got {type(value).__name__}")
    if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
        raise NotImplementedError(f"{owner}: {name} requires a gradient, which no layer gives")
    if not 0 < (number := float(value)) < math.inf:
        raise ValueError(f"{owner}: {name} must be positive and finite, got {number}")
    return number


def _checked_extent(extent: Any, centers: torch.Tensor, per_axis: bool) -> float | torch.Tensor:
    """A number, or a matrix as the ops take it."""
    if isinstance(extent, torch.Tensor) and extent.ndim == 0 and tracer_of(extent):
        return extent  # The ops check it once it has a value.
    if not isinstance(extent, torch.Tensor) or extent.ndim == 0:
        return _positive("Neighborhood", "extent", extent)
    if extent.shape == centers.shape[:-1]:
        return extent.reshape(-1, 1)
    if not per_axis:
        raise ValueError(
            f"Neighborhood: extent must be a number or have shape {tuple(centers.shape[:-1])} to "
            f"match the centres, got {tuple(extent.shape)}"
        )
    return extent


def _voxels(points: torch.Tensor, edge: float) -> torch.Tensor:
    dtype = torch.promote_types(points.dtype, torch.float32)
    wide = points.detach().to(dtype if points.is_floating_point() else torch.float64)
    # A GPU would multiply by the reciprocal of a Python number, and round differently.
    return (wide / wide.new_full((), edge)).floor()
