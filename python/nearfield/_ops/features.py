"""The shape of each point's neighbourhood."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearfield._ops.search import IndexedOp, query_rows
from nearfield._runtime import _core
from nearfield._runtime.call import Array, Call, Splits
from nearfield._runtime.op import Arguments, Shaped, Shapes, compute_dtype
from nearfield._runtime.tracing import Tracer

__all__ = ["geometric_features"]

Convention: TypeAlias = Literal["cloudcompare", "pdal"]

FEATURES = _core.feature_names
DEFAULT_FEATURES = FEATURES[: FEATURES.index("neighbors") + 1]


def geometric_features(
    points: Array,
    queries: Array | None = None,
    *,
    radius: float | None = None,
    k: int | None = None,
    features: str | Sequence[str] | None = None,
    convention: Convention = "cloudcompare",
    min_neighbors: int = 4,
    orient: Literal["up"] | ArrayLike = "up",
    point_splits: Splits | None = None,
    query_splits: Splits | None = None,
    check: bool = True,
) -> dict[str, Array]:
    """Describe each query's neighbourhood by its covariance, without storing the pairs.

    With eigenvalues l1 >= l2 >= l3 of the covariance of N neighbours (divisor N), the features are:

        linearity          (l1 - l2) / l1       surface_variation  l3 / sum(l)
        planarity          (l2 - l3) / l1       verticality        1 - abs(normal z)
        sphericity         l3 / l1              normal             [M, 3], the eigenvector of l3
        anisotropy         (l1 - l3) / l1       neighbors          N, as int32
        omnivariance       cbrt(l1 * l2 * l3)   eigenvalues        [M, 3]
        eigenentropy       -sum(l * ln(l))      reach              the farthest neighbour's distance

    They come by name, each [M] or [B, M] in the dtype of `knn`'s distances, and have no gradient.
    Neighbours are those that `radius_search` and `knn` find, so a point is its own.

    Args:
        points: [N, 3], or [B, N, 3] for a dense batch.
        queries: [M, 3] or [B, M, 3]. None describes the points themselves.
        radius: Take all points within this distance.
        k: Take the k nearest points; with a `radius`, as far as they are within it.
        features: Names from the table. By default all but "eigenvalues" and "reach".
        convention: "pdal" gives the values of PDAL's `filters.covariancefeatures`, which takes the
            roots of the eigenvalues and has a verticality of its own. `k` then leaves out the point
            itself, like its `knn`, and the radius is exclusive.
        min_neighbors: With fewer, or if all coincide, all but "neighbors" and "reach" are NaN.
        orient: Where normals point: "up", or towards a place such as the scanner's (x, y, z).

    The other arguments are those of `radius_search`.
    """
    return _FEATURES.dispatch(
        points=points,
        queries=queries,
        radius=radius,
        k=k,
        features=",".join(feature_list(features)),
        viewpoint=viewpoint_of(orient) if orient is None or isinstance(orient, str) else orient,
        convention=convention,
        min_neighbors=min_neighbors,
        point_splits=point_splits,
        query_splits=query_splits,
        check=check,
    )


def feature_list(features: str | Sequence[str] | None) -> list[str]:
    """The names that `features` stands for, once each."""
    if features is None:
        return list(DEFAULT_FEATURES)
    names = [features] if isinstance(features, str) else list(dict.fromkeys(features))
    unknown = [name for name in names if name not in FEATURES]
    if unknown or not names:
        raise ValueError(
            f"geometric_features: features must be some of {', '.join(FEATURES)}, "
            f"got {unknown[0] if unknown else features!r}"
        )
    return names


def viewpoint_of(
    orient: Literal["up"] | ArrayLike, op: str = "geometric_features"
) -> list[float] | None:
    if isinstance(orient, str) and orient == "up":
        return None
    place = np.asarray(orient.tolist() if hasattr(orient, "tolist") else orient)
    if place.shape != (3,) or place.dtype.kind not in "iuf" or not np.isfinite(place).all():
        raise ValueError(f"{op}: orient must be 'up' or three finite numbers, got {orient!r}")
    return [float(coordinate) for coordinate in place]


class _Features(IndexedOp[dict[str, Array]]):
    refused = ("points", "queries")

    def run(self, call: Call, arguments: Arguments) -> Sequence[Any]:
        if arguments["viewpoint"] is not None:
            arguments = {**arguments, "viewpoint": viewpoint_of(arguments["viewpoint"])}
        return super().run(call, arguments)

    def finish(self, arguments: Arguments, results: Sequence[Any]) -> dict[str, Array]:
        return dict(zip(arguments["features"].split(","), results, strict=True))

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        rows, dtype = query_rows(arguments), compute_dtype(arguments["points"])
        return [
            Shaped(
                (*rows, 3) if name in ("normal", "eigenvalues") else rows,
                "int32" if name == "neighbors" else dtype,
            )
            for name in arguments["features"].split(",")
        ]


_FEATURES = _Features("geometric_features")
