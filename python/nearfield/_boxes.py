"""Rotated boxes."""

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._grouping import gather, with_record_type
from nearfield._tracing import tracer_of


def box_iou(a: Array, b: Array) -> Array:
    """Return [A, B]: the intersection over union of each box in `a` with each in `b`.

    A flat box is (x, y, size_x, size_y, angle), and a solid one is (x, y, z, size_x, size_y,
    size_z, angle). x and y are its centre, and z is its bottom. The angle, in radians, turns it
    from the x axis towards the y axis. A box with a negative size, a NaN or an infinity is empty.

    The result has the same bits on every device. It is exactly 1 for equal boxes, and 0 for those
    that are apart or have no area.
    """
    if tracer := tracer_of(a, b):
        return tracer.call("box_iou", {"a": a, "b": b})
    call = Call("box_iou", "a", a)
    boxes = call.tensor("a", a, differentiable=True), call.tensor("b", b, differentiable=True)
    return call.result(_core.box_iou(call.context, *boxes))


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
    if tracer := tracer_of(boxes, scores, threshold):
        arguments = {"boxes": boxes, "scores": scores, "threshold": threshold, "capacity": capacity}
        return tracer.call("nms", arguments)
    call = Call("nms", "boxes", boxes)
    return call.result(
        _core.nms(
            call.context,
            call.tensor("boxes", boxes),
            call.tensor("scores", scores),
            call.number("threshold", threshold),
            call.limit("capacity", capacity),
        )
    )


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
    if tracer := tracer_of(points, boxes):
        arguments = {"points": points, "boxes": boxes, "nsample": nsample}
        return tuple(tracer.call("points_in_boxes", arguments))
    call = Call("points_in_boxes", "points", points)
    indices, counts = _core.points_in_boxes(
        call.context,
        call.tensor("points", points),
        call.tensor("boxes", boxes),
        call.integer("nsample", nsample),
    )
    return call.result(indices), call.result(counts)


def roi_pool(points: Array, features: Array, boxes: Array, nsample: int) -> tuple[Array, Array]:
    """As `points_in_boxes`, with those points' `features`, [N, C], in place of their indices.

    An empty box gives zeros. Under PyTorch the result is differentiable in the features.
    """
    if tracer := tracer_of(points, features, boxes):
        if tracer.array("roi_pool: features", features).shape[:-1] != points.shape[:-1]:
            raise ValueError(
                f"roi_pool: features must have a row for each of the points {tuple(points.shape)}, "
                f"got shape {tuple(features.shape)}"
            )
        return _through_indices(points, features, boxes, nsample)
    call = Call("roi_pool", "points", points)
    if call.carries_gradient(features=features) and features.shape[:-1] == points.shape[:-1]:
        return _through_indices(points, features, boxes, nsample)
    pooled, counts = _core.roi_pool(
        call.context,
        call.tensor("points", points),
        call.tensor("features", features),
        call.tensor("boxes", boxes),
        call.integer("nsample", nsample),
    )
    return with_record_type(call.result(pooled), features), call.result(counts)


def _through_indices(
    points: Array, features: Array, boxes: Array, nsample: int
) -> tuple[Array, Array]:
    indices, counts = points_in_boxes(points, boxes, nsample)
    return gather(features, indices, check=False), counts
