"""Convolutions on points."""

from collections.abc import Sequence
from numbers import Real
from typing import Literal

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._knn_result import KnnResult
from nearfield._neighbors import Neighbors
from nearfield._pairs import PairList


def continuous_conv(
    features: Array,
    filters: Array,
    points: Array,
    out_points: Array,
    neighbors: Neighbors | KnnResult,
    *,
    extent: float | Array,
    coordinate_mapping: Literal[
        "ball_to_cube_volume_preserving", "ball_to_cube_radial", "identity"
    ] = "ball_to_cube_volume_preserving",
    interpolation: Literal["linear", "linear_border", "nearest_neighbor"] = "linear",
    align_corners: bool = True,
    normalize: bool = False,
    offset: Array | Sequence[float] | None = None,
    inp_importance: Array | None = None,
    neighbors_importance: Array | None = None,
    window: Literal["poly6"] | None = None,
    allow_tf32: bool = False,
    check: bool = True,
) -> Array:
    """Sum `features[j] @ G(points[j] - out_points[i])` over each output's neighbours.

    The matrix G is sampled from `filters`. Slots with -1 and pairs with a non-finite point are
    skipped, and an empty row gives zeros. In a dense batch, features, both point sets,
    `inp_importance` and the result have a leading B.

    Args:
        features: [N, Cin]. 16-bit features are summed in float32.
        filters: [Sz, Sy, Sx, Cin, Cout]; float64 if and only if the features are.
        points: [N, 3]. Offsets are taken in their dtype, so float64 survey coordinates may go with
            float32 features.
        out_points: [M, 3].
        neighbors: A row of points for each output.
        extent: The filter's diameter: a number, or [1 or M, 1 or 3].
        coordinate_mapping: How an offset within the extent is mapped to the filter's cube.
        interpolation: Beyond the outer cells, "linear" is constant and "linear_border" fades out.
        align_corners: Put the outer cells' centres, not their outer faces, on the cube's faces.
        normalize: Divide each row by the sum of `neighbors_importance` times window, if not 0.
        offset: Shift the sample position by x, y, z cells. Ignored with `align_corners`.
        inp_importance: [N]: scales each row of the features.
        neighbors_importance: [P]: scales each pair.
        window: "poly6" scales each pair by max(0, 1 - r^2)^3, with r = |2 * offset / extent|.
        allow_tf32: Let a GPU round factors to TF32, for relative errors near 1e-3.
        check: Check extent and offset arrays, for one wait on a GPU. If false, rows with a bad
            extent are zero.

    Returns:
        [M, Cout], in the dtype of the features.
    """
    call = Call("continuous_conv", "features", features)
    if not isinstance(neighbors, PairList):
        raise TypeError(
            f"continuous_conv: neighbors must be an nf.Neighbors, got {type(neighbors).__name__}"
        )
    out = _core.continuous_conv(
        call.context,
        call.tensor("features", features, differentiable=True),
        call.tensor("filters", filters, differentiable=True),
        call.tensor("points", points, differentiable=True),
        call.tensor("out_points", out_points, differentiable=True),
        neighbors._fields(call),
        call.number_or_tensor("extent", extent, differentiable=True),
        coordinate_mapping,
        interpolation,
        bool(align_corners),
        bool(normalize),
        _offset(call, offset),
        call.optional("inp_importance", inp_importance, differentiable=True),
        call.optional("neighbors_importance", neighbors_importance, differentiable=True),
        window,
        bool(allow_tf32),
        bool(check),
    )
    return call.result(out)


def _offset(call: Call, offset: Array | Sequence[float] | None) -> _core.Tensor | list[float]:
    if offset is None:
        return [0.0, 0.0, 0.0]
    if not isinstance(offset, list | tuple):
        return call.tensor("offset", offset, differentiable=True)
    if len(offset) != 3 or not all(isinstance(shift, Real) for shift in offset):
        raise ValueError(f"continuous_conv: offset must be three numbers, got {offset!r}")
    return [float(shift) for shift in offset]
