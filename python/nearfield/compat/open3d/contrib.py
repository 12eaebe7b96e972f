"""`open3d.ml.contrib`: NumPy arrays in and out. Bad arguments raise RuntimeError."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import nearfield as nf
from nearfield.compat._errors import raising, require_columns, require_rank
from nearfield.compat.open3d._camera import upright

__all__ = [
    "iou_3d_cpu",
    "iou_3d_cuda",
    "iou_3d_sycl",
    "iou_bev_cpu",
    "iou_bev_cuda",
    "iou_bev_sycl",
    "subsample",
    "subsample_batch",
]

_Array: TypeAlias = np.ndarray[Any, Any]


@raising(RuntimeError)
def subsample(
    points: _Array,
    features: _Array | None = None,
    classes: _Array | None = None,
    sampleDl: float = 0.1,
    verbose: int = 0,
) -> Any:
    """See `nf.grid_subsample`. Returns the points alone, or with the other arrays that came in."""
    found = _subsample("subsample", points, features, classes, sampleDl)
    extras = _extras(found)
    return (found.points, *extras) if extras else found.points


@raising(RuntimeError)
def subsample_batch(
    points: _Array,
    batches: _Array,
    features: _Array | None = None,
    classes: _Array | None = None,
    sampleDl: float = 0.1,
    method: str = "barycenters",
    max_p: int = 0,
    verbose: int = 0,
) -> tuple[_Array, ...]:
    """The same for clouds of the lengths in `batches`. Their new lengths follow the points."""
    op = "subsample_batch"
    require_rank(op, 1, batches=batches)
    _require_dtype(op, np.int32, batches=batches)
    clouds = {
        "point_splits": np.cumulative_sum(batches, dtype=np.int64, include_initial=True),
        "max_voxels": max_p if max_p >= 1 else None,
    }
    found = _subsample(op, points, features, classes, sampleDl, **clouds)
    return found.points, np.diff(found.voxels.voxel_splits).astype(np.int32), *_extras(found)


def _subsample(
    op: str, points: Any, features: Any, classes: Any, size: float, **clouds: Any
) -> nf.Subsample:
    require_columns(op, 2, 3, points=points)
    _require_dtype(op, np.float32, points=points, features=features)
    return nf.grid_subsample(points, size, features=features, labels=classes, **clouds)


def _extras(found: nf.Subsample) -> list[_Array]:
    return [array for array in (found.features, found.labels) if array is not None]


def _require_dtype(op: str, dtype: type, **arrays: _Array | None) -> None:
    for name, array in arrays.items():
        if array is not None and array.dtype != dtype:
            raise TypeError(f"{op}: {name} must be {dtype.__name__}, got {array.dtype}")


def _iou(op: str, columns: int, device: str) -> Callable[[_Array, _Array], _Array]:
    def native(boxes: _Array) -> nf.Tensor:
        if columns == 5:
            return nf.asarray(boxes * np.array([1, 1, 1, 1, -1], np.float32), device=device)
        return nf.asarray(np.stack(upright(boxes, sizes=(3, 5, 4)), axis=1), device=device)

    def iou(boxes_a: _Array, boxes_b: _Array) -> _Array:
        """[A, B], for (x, y, size_x, size_y, angle) or (x, y, z, size_x, size_y, size_z, angle)."""
        require_columns(op, 2, columns, boxes_a=boxes_a, boxes_b=boxes_b)
        ratios: nf.Tensor = nf.box_iou(native(boxes_a), native(boxes_b))
        return ratios.numpy()

    iou.__name__ = iou.__qualname__ = op
    return raising(RuntimeError)(iou)


iou_bev_cpu = _iou("iou_bev_cpu", 5, "cpu")
iou_bev_cuda = _iou("iou_bev_cuda", 5, "cuda:0")
iou_bev_sycl = _iou("iou_bev_sycl", 5, "sycl:0")
iou_3d_cpu = _iou("iou_3d_cpu", 7, "cpu")
iou_3d_cuda = _iou("iou_3d_cuda", 7, "cuda:0")
iou_3d_sycl = _iou("iou_3d_sycl", 7, "sycl:0")
