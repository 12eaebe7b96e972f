"""The corners of points in a grid. `devoxelize` is traced as these and `interpolate`."""

from typing import Any

from nearfield._primitives.base import Arguments, Primitive, Shaped, Shapes, Unknown, compute_dtype
from nearfield._primitives.kinds import ARRAY, FLAG, INTEGER_OR_LIST
from nearfield._trilinear import trilinear_corners


class _Corners(Primitive):
    refused = ("points",)

    def run(self, arguments: Arguments) -> Any:
        return trilinear_corners(**arguments)

    def shapes(self, arguments: Arguments, unknown: Unknown) -> Shapes:
        points = arguments["points"]
        shape = (*points.shape[:-1], 8)
        return Shaped(shape, "int32"), Shaped(shape, compute_dtype(points))


PRIMITIVES = (
    _Corners(
        "trilinear_corners",
        {"points": ARRAY, "size": INTEGER_OR_LIST, "check": FLAG},
        "indices",
        "weights",
    ),
)
