"""Voxels, and the ragged arrays that they make."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import nearfield as nf
from nearfield.compat import _pointnet
from nearfield.compat._errors import raising, require_rank
from nearfield.compat._scripting import scriptable
from nearfield.compat.open3d._arguments import is_whole, splits_for, translated

_POSITIONS: dict[str, Any] = {"average": "mean", "nearest_neighbor": "nearest", "center": "center"}
_FEATURES: dict[str, Any] = {"average": "mean", "nearest_neighbor": "nearest", "max": "max"}


class VoxelList(NamedTuple):
    voxel_coords: Tensor
    voxel_point_indices: Tensor
    voxel_point_row_splits: Tensor
    voxel_batch_splits: Tensor


class PooledPoints(NamedTuple):
    pooled_positions: Tensor
    pooled_features: Any


@raising(RuntimeError)
def voxelize(
    points: Tensor,
    row_splits: Tensor,
    voxel_size: Tensor,
    points_range_min: Tensor,
    points_range_max: Tensor,
    max_points_per_voxel: int = 2**63 - 1,
    max_voxels: int = 2**63 - 1,
) -> VoxelList:
    """See `nf.voxelize`. The range includes both ends, and starts at cell 0."""
    size, low, high = (
        torch.as_tensor(values).tolist()
        for values in (voxel_size, points_range_min, points_range_max)
    )
    found = nf.voxelize(
        points,
        size,
        origin=low,
        bounds=(low, high),
        point_splits=None if is_whole(row_splits, points) else splits_for(row_splits, points),
        max_points=max_points_per_voxel,
        max_voxels=max_voxels,
    )
    return VoxelList(found.coordinates, found.indices, found.splits, found.voxel_splits)


@raising(RuntimeError)
def voxel_pooling(
    positions: Tensor,
    features: Tensor,
    voxel_size: float | Tensor,
    position_fn: str = "average",
    feature_fn: str = "average",
    debug: bool = False,
) -> PooledPoints:
    """See `nf.voxel_pool`. Only the features get a gradient."""
    pooled = nf.voxel_pool(
        positions.detach(),
        voxel_size,
        features=features,
        position=translated("voxel_pooling", "position_fn", position_fn, _POSITIONS),
        reduce=translated("voxel_pooling", "feature_fn", feature_fn, _FEATURES),
    )
    return PooledPoints(pooled.points, pooled.features)


@scriptable("open3d")
@raising(RuntimeError)
def ragged_to_dense(
    values: Tensor, row_splits: Tensor, out_col_size: int, default_value: Tensor
) -> Tensor:
    """[R, out_col_size, ...]: the rows, cut or filled up with `default_value`."""
    splits, item = row_splits.to(values.device), values.shape[1:]
    if default_value.numel() != 1 and default_value.shape != item:
        raise ValueError(
            f"ragged_to_dense: default_value must have shape {tuple(item)} to match values, got "
            f"{tuple(default_value.shape)}"
        )
    if default_value.numel() == 1 and default_value.is_cpu:
        return nf.ragged_to_dense(values.detach(), splits, out_col_size, fill=default_value.item())  # type: ignore[no-any-return]
    dense = nf.ragged_to_dense(values.detach(), splits, out_col_size)
    used = torch.arange(out_col_size, device=dense.device) < splits.diff()[:, None]
    default = default_value.detach().to(dense).reshape(item if default_value.numel() != 1 else ())
    narrowed = default.dtype != default_value.dtype and not default.is_floating_point()
    if narrowed and default.flatten().tolist() != default_value.flatten().tolist():
        raise ValueError(
            f"ragged_to_dense: default_value must hold values of {dense.dtype}, got {default_value}"
        )
    return dense.where(used.reshape(*used.shape, *[1] * len(item)), default)  # type: ignore[no-any-return]


@scriptable("open3d")
@raising(RuntimeError)
def reduce_subarrays_sum(values: Tensor, row_splits: Tensor) -> Tensor:
    """The sum of each row. Values that are off, with length 0, stay off."""
    require_rank("reduce_subarrays_sum", 1, values=values, row_splits=row_splits)
    if len(values) == 0 and row_splits[-1] > 0:
        return values.new_empty(0)
    return nf.ragged_sum(values.detach(), row_splits.to(values.device))  # type: ignore[no-any-return]


@raising(RuntimeError)
def trilinear_devoxelize_forward(
    r: int, is_training: bool, coords: Tensor, features: Tensor
) -> list[Tensor]:
    """Reads `features`, [B, C, r, r, r], at `coords`, [B, 3, N].

    Returns [B, C, N], and when training the indices and the weights of the corners, [B, 8, N].
    """
    op = "trilinear_devoxelize_forward"
    require_rank(op, 3, coords=coords)
    if features.shape[2:] not in ((r, r, r), (r**3,)):
        raise ValueError(
            f"{op}: features must have shape (batch, channels, {r}, {r}, {r}), got "
            f"{tuple(features.shape)}"
        )
    corners = nf.trilinear_corners(coords.detach().transpose(1, 2), r)
    values = _pointnet.interpolate(op, features.detach().flatten(2), *corners)
    if not is_training:
        return [values, *(part.new_zeros(1) for part in corners)]
    return [values, *map(_pointnet.channels_first, corners)]


@scriptable("open3d")
@raising(RuntimeError)
def trilinear_devoxelize_backward(
    grad_y: Tensor, indices: Tensor, weights: Tensor, r: int
) -> Tensor:
    """[B, C, r ** 3]: the gradient of the features."""
    corners = indices.transpose(1, 2), weights.transpose(1, 2)
    return _pointnet.spread("trilinear_devoxelize_backward", grad_y, *corners, r**3)
