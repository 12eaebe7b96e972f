"""Signed change between two surveys."""

from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from nearfield._ops.features import viewpoint_of
from nearfield._runtime.call import Array, Call
from nearfield._runtime.op import Arguments, Op, Shaped, Shapes, compute_dtype
from nearfield._runtime.tracing import Tracer

__all__ = ["m3c2"]


def m3c2(
    points: Array,
    reference: Array,
    *,
    cylinder_radius: float,
    max_distance: float,
    normal_radius: float | None = None,
    core_points: Array | None = None,
    normals: Array | None = None,
    orient: Literal["up"] | ArrayLike = "up",
    registration_error: float = 0.0,
) -> dict[str, Array]:
    """Measure the signed change from `reference` to `points` along the local normal.

    This is the M3C2 method of Lague, Brodu and Leroux (2013). A cylinder is laid through each core
    point along its normal, and the two surveys' points in it are compared. The results are:

        distance          from the reference's mean to that of the points; NaN if either has none
        lod               the level of detection at 95%:
                          1.96 * (sqrt(sum(spread**2 / count)) + registration_error)
        significant       whether abs(distance) > lod
        normal            [M, 3]
        count, reference_count    the points in the cylinder, as int32
        spread, reference_spread  their standard deviation along the normal; NaN for fewer than two

    They come by name, each [M] in the dtype of `knn`'s distances, and have no gradient. A cylinder
    includes its side, but not its ends. Give map coordinates in float64.

    Args:
        points: [N, 3], usually the later survey.
        reference: [R, 3].
        cylinder_radius: Half the paper's projection scale.
        max_distance: How far the cylinder reaches to each side of the core point. As in py4dgeo, it
            reaches at least its radius.
        normal_radius: A normal is that of the reference's points within this distance of the core
            point, which is half the paper's normal scale. With fewer than three it is NaN.
        core_points: [M, 3], the places to measure at. By default they are the `points`.
        normals: [M, 3], of any length, in place of `normal_radius`.
        orient: Where computed normals point: "up", or towards a place (x, y, z).
        registration_error: How well the surveys are aligned, in their unit.
    """
    is_word = orient is None or isinstance(orient, str)
    return _M3C2.dispatch(
        points=points,
        reference=reference,
        core_points=core_points,
        normals=normals,
        normal_radius=normal_radius,
        cylinder_radius=cylinder_radius,
        max_distance=max_distance,
        registration_error=registration_error,
        viewpoint=viewpoint_of(orient, "m3c2") if is_word else orient,
    )


class _M3c2(Op[dict[str, Array]]):
    refused = ("points", "reference", "core_points", "normals")

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        if arguments["viewpoint"] is not None:
            arguments = {**arguments, "viewpoint": viewpoint_of(arguments["viewpoint"], "m3c2")}
        return super().run(call, arguments)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Array]:
        return dict(zip(self.returns, results, strict=True))

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        points, cores = arguments["points"], arguments["core_points"]
        rows = (points if cores is None else cores).shape[0]
        dtypes = {"significant": "bool", "count": "int32", "reference_count": "int32"}
        return [
            Shaped(
                (rows, 3) if name == "normal" else (rows,), dtypes.get(name, compute_dtype(points))
            )
            for name in self.returns
        ]


_M3C2 = _M3c2("m3c2")
