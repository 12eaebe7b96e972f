"""Rotated boxes."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from nearfield._ops.grouping import gather, spread
from nearfield._ops.segments import segment_reduce
from nearfield._runtime.call import Array, as_sequence, shape_of, with_record_type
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

__all__ = [
    "box_cells",
    "box_iou",
    "containing_box",
    "nms",
    "points_in_boxes",
    "roi_aware_pool",
    "roi_pool",
]


def box_iou(a: Array, b: Array, *, aligned: bool = False, intersection: bool = False) -> Array:
    """Return [A, B]: the intersection over union of each box in `a` with each in `b`.

    A flat box is (x, y, size_x, size_y, angle), and a solid one is (x, y, z, size_x, size_y,
    size_z, angle). x and y are its centre, and z is its bottom. The angle, in radians, turns it
    from the x axis towards the y axis. A box with a negative size, a NaN or an infinity is empty.

    The result has the same bits on every device. It is exactly 1 for equal boxes, and 0 for those
    that are apart or have no area. It is differentiable once, in both boxes. Where two faces
    coincide, the gradient is the mean of the slopes on either side.

    Args:
        aligned: Pair row i with row i alone, which gives [A].
        intersection: Give the shared area or volume, and not its ratio to the union.
    """
    return _OVERLAPS.dispatch(a=a, b=b, aligned=aligned, intersection=intersection)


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


def containing_box(points: Array, boxes: Array) -> Array:
    """Return [N] int64: the lowest of the boxes that each point is in or on, or -1.

    The arguments are those of `points_in_boxes`.
    """
    return _CONTAINING.dispatch(points=points, boxes=boxes)


def box_cells(
    points: Array,
    boxes: Array,
    grid: int | Sequence[int] = 1,
    *,
    margin: float = 0.0,
    capacity: int | None = None,
) -> tuple[Array, Array, Array]:
    """Divide each box into equal cells, and list the points in or on it with their cells.

    Args:
        points: [N, 3], or [B, N, 3] for a dense batch.
        boxes: [M, 7] or [B, M, 7], as for `box_iou`.
        grid: The cells along a box's own x, y and z: one number, or three.
        margin: Points this far beyond a box's sides join its outer cells.
        capacity: Fix the number of pairs, which saves a wait on a GPU. The result is the start of
            the full one, padded with -1.

    Returns:
        Three int64 arrays. The first two have an entry for each pair, by box and then by point: the
        point, counted through all clouds, and the cell's place in a row-major [..., M, X, Y, Z].
        The last is the number of pairs in the full result.
    """
    return _CELLS.dispatch(
        points=points, boxes=boxes, grid=as_sequence(grid), margin=margin, capacity=capacity
    )


def roi_aware_pool(
    points: Array,
    features: Array,
    boxes: Array,
    grid: int | Sequence[int],
    *,
    reduce: Literal["max", "min", "mean", "sum"] = "max",
    capacity: int | None = None,
) -> Array:
    """Return [..., M, X, Y, Z, C]: the `features`, [..., N, C], reduced over each cell of each box.

    This is the pooling of Part-A2, with the arguments of `box_cells`. An empty cell gives zeros.
    The result is differentiable in the features.
    """
    indices, cells, _ = box_cells(points, boxes, grid, capacity=capacity)
    *rows, channels = shape_of(features) or (0,)
    if tuple(rows) != tuple(shape_of(points)[:-1]):
        raise ValueError(
            "roi_aware_pool: features must have a row for each point, "
            f"got shape {tuple(shape_of(features))}"
        )
    if len(rows) == 2:
        features = features.reshape(rows[0] * rows[1], channels)
    sizes = as_sequence(grid)
    shape = *shape_of(boxes)[:-1], *(sizes if len(sizes) == 3 else [sizes[0]] * 3)
    members = gather(features, indices, check=False)
    pooled = segment_reduce(members, reduce, ids=cells, num_segments=math.prod(shape), check=False)
    return pooled.reshape(*shape, channels)


class _Overlaps(Op[Array]):
    differentiable = ("a", "b")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        a, b = arguments["a"], arguments["b"]
        shape = (a.shape[0],) if arguments["aligned"] else (a.shape[0], b.shape[0])
        return [Shaped(shape, compute_dtype(a))]

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        options = {name: bool(kept[name]) for name in ("aligned", "intersection")}
        turned = gradient if kept["aligned"] else gradient.T
        return {
            own: _SLOPES.dispatch(out_gradient=weights, a=kept[own], b=kept[other], **options)
            for own, other, weights in (("a", "b", gradient), ("b", "a", turned))
            if own in wanted
        }


class _Slopes(Op[Array]):
    """It counts as differentiable, so that a second derivative is an error and never zero."""

    differentiable = ("out_gradient", "a", "b")

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [shaped_like(arguments["a"])]

    def backward(self, tracer: Tracer, kept: Arguments, gradient: Any, wanted: Names) -> Gradients:
        raise NotImplementedError("box_iou: there are no second derivatives")


class _Containing(Op[Array]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [Shaped(tuple(arguments["points"].shape[:-1]), "int64")]


class _Cells(Op[tuple[Array, Array, Array]]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        pairs = Shaped((self.length(tracer, arguments["capacity"]),), "int64")
        return pairs, pairs, Shaped((), "int64")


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
_SLOPES = _Slopes("box_iou_backward")
_CONTAINING = _Containing("containing_box")
_CELLS = _Cells("box_cells")
_SUPPRESS = _Suppress("nms")
_CONTENTS = _Contents("points_in_boxes")
_POOL = _Pool("roi_pool")
