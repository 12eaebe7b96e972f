"""The kernel map that sparse layers share."""

from collections.abc import Sequence
from typing import Any

import torch

import nearfield as nf
from nearfield.torch._pairs import Pairs, fit_for_training
from nearfield.torch._pytrees import register_pytree
from nearfield.torch._sizes import check_points, positive, three_counts

_NAME = "VoxelNeighborhood"


class VoxelNeighborhood(Pairs):
    """The points in the voxels around each centre's voxel, for the sparse layers.

    A position lies in the voxel that `nf.voxelize` gives it, with no tolerance, so give the centres
    of voxels or their integer coordinates. A kernel of size K covers the steps from
    `-((K - 1) // 2)` to `K // 2`. `SparseConv` goes from the points to the centres, and
    `SparseConvTranspose` back. It owns a copy of its arguments and never changes. Any streams may
    use it.

    Args:
        points: [N, 3], or [B, N, 3]. Those in the same voxel add up.
        centers: [M, 3], or [B, M, 3]. By default the points.
        kernel_size: One size, or three as z, y, x.
        voxel_size: The edge of a voxel.
        point_splits: The clouds of a ragged batch.
        query_splits: Likewise for the centres.
        stride: Make the centres: one for each occupied block of this many voxels on each axis, in
            the order of `nf.voxelize`. One number or three, and at most the kernel's size, so that
            every point arrives. In a dense batch, NaN fills up the clouds with fewer blocks.
    """

    _FIELDS = (*Pairs._FIELDS, "_kernel_index", "_kernel_size", "_center_splits")

    def __init__(
        self,
        points: torch.Tensor,
        centers: torch.Tensor | None = None,
        *,
        kernel_size: int | Sequence[int],
        voxel_size: float = 1.0,
        point_splits: torch.Tensor | Sequence[int] | None = None,
        query_splits: torch.Tensor | Sequence[int] | None = None,
        stride: int | Sequence[int] | None = None,
    ) -> None:
        check_points(_NAME, points, centers)
        self._kernel_size = three_counts(_NAME, "kernel_size", kernel_size)
        edge = positive(_NAME, "voxel_size", voxel_size)
        if stride is not None and (centers is not None or query_splits is not None):
            raise ValueError(f"{_NAME}: stride makes the centres and their splits, so give neither")
        with fit_for_training(points):
            voxels = _voxels(points, edge)
            center_voxels = None if centers is None else _voxels(centers, edge)
            if stride is not None:
                center_voxels, query_splits = _blocks(voxels, self._strides(stride), point_splits)
                centers = (center_voxels + 0.5) * edge
                if query_splits is not None:
                    self._center_splits = query_splits
            super().__init__(points, centers)
            self._neighbors, self._kernel_index = _kernel_map(
                voxels, center_voxels, self._kernel_size, point_splits, query_splits
            )

    @property
    def kernel_size(self) -> tuple[int, ...]:
        """As z, y, x."""
        return self._kernel_size

    @property
    def kernel_index(self) -> torch.Tensor:
        """[P] int32: a copy of the cell of each pair."""
        return self._copy_of(self._kernel_index)  # type: ignore[no-any-return]

    @property
    def center_splits(self) -> torch.Tensor | None:
        """The clouds of the centres that a `stride` has made in a ragged batch, or else None."""
        return self._copy_of(getattr(self, "_center_splits", None))  # type: ignore[no-any-return]

    def _of_pairs(self) -> dict[str, torch.Tensor]:
        return {"kernel_index": self._kernel_index}

    def _strides(self, stride: int | Sequence[int]) -> tuple[int, ...]:
        strides = three_counts(_NAME, "stride", stride)
        if any(step > size for step, size in zip(strides, self._kernel_size, strict=True)):
            raise ValueError(
                f"{_NAME}: stride must be at most kernel_size {self._kernel_size}, or some points "
                f"would reach no centre, got {strides}"
            )
        return strides


register_pytree(
    VoxelNeighborhood, f"nearfield.torch.{_NAME}", VoxelNeighborhood._FIELDS, VoxelNeighborhood._of
)


def _voxels(points: torch.Tensor, edge: float) -> torch.Tensor:
    """The cells of `nf.voxelize`, as reals. That takes no integers, which are divided exactly."""
    floating = points.is_floating_point()
    is_narrow = floating and points.dtype != torch.float64
    wide = points.detach().to(torch.float32 if is_narrow else torch.float64)
    # With a Python number, the device would choose between a product and a quotient.
    size = wide.new_full((), edge)
    return (wide * size.reciprocal() if floating else wide / size).floor()


def _blocks(voxels: torch.Tensor, strides: tuple[int, ...], splits: Any) -> tuple[Any, Any]:
    """The voxel from which a kernel covers each occupied block, and the splits of those."""
    steps = voxels.new_tensor(strides[::-1])
    blocks = voxels.div(steps, rounding_mode="floor").reshape(-1, 3)
    if voxels.ndim == 3 and splits is None:
        starts = torch.arange(voxels.shape[0] + 1, device=voxels.device) * voxels.shape[1]
        found = nf.voxelize(blocks, 1, point_splits=starts)
    else:
        found = nf.voxelize(blocks, 1, point_splits=splits)
    centers = found.coordinates * steps + (steps - 1) // 2
    if voxels.ndim == 2:
        return centers, None if splits is None else found.voxel_splits
    width: Any = torch.nn.functional.pad(found.voxel_splits.diff(), (1, 0)).max().item()
    return nf.ragged_to_dense(centers, found.voxel_splits, width, fill=torch.nan), None


def _stretched(voxels: torch.Tensor, kernel_size: tuple[int, ...]) -> torch.Tensor:
    """With the kernel's short axes longer by a power of two, so that it nearly fills a cube."""
    radius = max(kernel_size) // 2
    if min(kernel_size) // 2 == radius:
        return voxels
    factors = [
        1 << (radius // (size // 2)).bit_length() - 1 if size > 1 else 1 << radius.bit_length()
        for size in kernel_size[::-1]
    ]
    return voxels * voxels.new_tensor(factors)


def _kernel_map(
    voxels: torch.Tensor,
    center_voxels: torch.Tensor | None,
    kernel_size: tuple[int, ...],
    point_splits: Any,
    query_splits: Any,
) -> tuple[nf.Neighbors, torch.Tensor]:
    """A row of points for each centre, and the cell of each pair."""
    found = nf.radius_search(
        _stretched(voxels, kernel_size),
        None if center_voxels is None else _stretched(center_voxels, kernel_size),
        radius=max(kernel_size) // 2,
        metric="linf",
        point_splits=point_splits,
        query_splits=query_splits,
        return_distances=False,
    )
    queries = voxels if center_voxels is None else center_voxels
    rows, indices = found.query_indices(), found.indices
    if voxels.ndim == 3:
        indices = indices + rows // queries.shape[1] * voxels.shape[1]
    steps = (voxels.reshape(-1, 3)[indices] - queries.reshape(-1, 3)[rows]).int()

    # The search covers a cube, which an even or a flat kernel does not quite fill.
    sizes = steps.new_tensor(kernel_size[::-1])
    cells = steps + (sizes - 1) // 2
    inside = ((cells >= 0) & (cells < sizes)).all(dim=1)
    x, y, z = cells[inside].unbind(dim=1)
    kept_before = torch.nn.functional.pad(inside.cumsum(0), (1, 0))
    neighbors = nf.Neighbors(found.indices[inside].int(), kept_before[found.splits], check=False)
    neighbors._index_bound, neighbors._num_clouds = found._index_bound, found._num_clouds
    return neighbors, (z * kernel_size[1] + y) * kernel_size[2] + x
