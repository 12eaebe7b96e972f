"""Rotated boxes. `roi_pool` is traced as `points_in_boxes` and `gather`."""

from typing import Any

from nearfield._boxes import box_iou, nms, points_in_boxes
from nearfield._primitives.base import Arguments, Primitive, Shaped, Shapes, Unknown, compute_dtype
from nearfield._primitives.kinds import ARRAY, INTEGER, NUMBER_OR_ARRAY, Optional


class _Overlaps(Primitive):
    refused = ("a", "b")

    def run(self, arguments: Arguments) -> Any:
        return box_iou(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        a, b = arguments["a"], arguments["b"]
        return (Shaped((a.shape[0], b.shape[0]), compute_dtype(a)),)


class _Suppress(Primitive):
    def run(self, arguments: Arguments) -> Any:
        return nms(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        capacity = arguments["capacity"]
        return (Shaped((unknown() if capacity is None else capacity,), "int64"),)


class _Contents(Primitive):
    def run(self, arguments: Arguments) -> Any:
        return points_in_boxes(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        rows = tuple(arguments["boxes"].shape[:-1])
        return Shaped((*rows, arguments["nsample"]), "int64"), Shaped(rows, "int64")


PRIMITIVES = (
    _Overlaps("box_iou", {"a": ARRAY, "b": ARRAY}, "out"),
    _Suppress(
        "nms",
        {
            "boxes": ARRAY,
            "scores": ARRAY,
            "threshold": NUMBER_OR_ARRAY,
            "capacity": Optional(INTEGER),
        },
        "indices",
    ),
    _Contents(
        "points_in_boxes",
        {"points": ARRAY, "boxes": ARRAY, "nsample": INTEGER},
        "indices",
        "counts",
    ),
)
