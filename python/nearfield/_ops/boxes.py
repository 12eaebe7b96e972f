"""Rotated boxes."""

from collections.abc import Sequence
from typing import Any

from nearfield._ops.grouping import spread
from nearfield._runtime.call import Array, with_record_type
from nearfield._runtime.op import (
    Arguments,
    Gradients,
    Names,
    Op,
    Shaped,
    Shapes,
    compute_dtype,
    shaped_like,
)
from nearfield._runtime.tracing import Tracer

__all__ = ["box_iou", "nms", "points_in_boxes", "roi_pool"]


def box_iou(a: Array, b: Array) -> Array:
    """Return [A, B]: the intersection over union of each box in `a` with each in `b`.

    A flat box is (x, y, size_x, size_y, angle), and a solid one is (x, y, z, size_x, size_y,
    size_z, angle). x and y are its centre, and z is its bottom. The angle, in radians, turns it
    from the x axis towards the y axis. A box with a negative size, a NaN or an infinity is empty.

    The result has the same bits on every device. It is exactly 1 for equal boxes, and 0 for those
    that are apart or have no area.
    """
    return _OVERLAPS.dispatch(a=a, b=b)


def nms(boxes: Array, scores: Array, threshold: float, *, capacity: int | None = None) -> Array:
    """Suppress overlapping boxes, and return the int64 indices of the rest, best first.

    Boxes are visited by falling score, the lowest index first among equals and NaN last. Each is
    kept unless its IoU with a kept one is above the threshold.

    Args:
        boxes: [N, 5] or [N, 7], as for `box_iou`.
        scores: [N].
        capacity: Fix the length, which saves a wait on a GPU. The result is the start of the full
            one, padded with -1.
    """
    return _SUPPRESS.dispatch(boxes=boxes, scores=scores, threshold=threshold, capacity=capacity)


def points_in_boxes(points: Array, boxes: Array, nsample: int) -> tuple[Array, Array]:
    """Find the lowest indices among the points in or on each box.

    Args:
        points: [N, 3]. In a dense batch all arrays have a leading B, and indices are local to each
            cloud.
        boxes: [M, 7], as for `box_iou`.
        nsample: The length of a row. A short one repeats itself, and an empty one holds -1.

    Returns:
        The int64 indices, [M, nsample], and how many of each row are not repeats, [M].
    """
    return _CONTENTS.dispatch(points=points, boxes=boxes, nsample=nsample)


def roi_pool(points: Array, features: Array, boxes: Array, nsample: int) -> tuple[Array, Array]:
    """As `points_in_boxes`, with those points' `features`, [N, C], in place of their indices.

    An empty box gives zeros. The result is differentiable in the features.
    """
    return _POOL.dispatch(points=points, features=features, boxes=boxes, nsample=nsample)


class _Overlaps(Op[Array]):
    refused = ("a", "b")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        a, b = arguments["a"], arguments["b"]
        return [Shaped((a.shape[0], b.shape[0]), compute_dtype(a))]


class _Suppress(Op[Array]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [Shaped((self.length(tracer, arguments["capacity"]),), "int64")]


class _Contents(Op[tuple[Array, Array]]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        rows = tuple(arguments["boxes"].shape[:-1])
        return Shaped((*rows, arguments["nsample"]), "int64"), Shaped(rows, "int64")


class _Pool(Op[tuple[Array, Array]]):
    differentiable = ("features",)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> tuple[Array, Array]:
        return with_record_type(results[0], arguments["features"]), results[1]

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        features, rows = arguments["features"], tuple(arguments["boxes"].shape[:-1])
        pooled = shaped_like(features, (*rows, arguments["nsample"], features.shape[-1]))
        return pooled, Shaped(rows, "int64")

    def keep(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Any]:
        return {**arguments, "features": arguments["features"].shape}

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        indices, _ = points_in_boxes(kept["points"], kept["boxes"], kept["nsample"])
        return {"features": spread(gradient, indices, None, kept["features"])}


_OVERLAPS = _Overlaps("box_iou")
_SUPPRESS = _Suppress("nms")
_CONTENTS = _Contents("points_in_boxes")
_POOL = _Pool("roi_pool")
