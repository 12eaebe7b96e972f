"""Choosing some points of a cloud."""

from collections.abc import Sequence
from typing import Any

from nearfield._runtime.call import Array, Splits
from nearfield._runtime.op import Arguments, Op, Shaped, Shapes
from nearfield._runtime.tracing import Tracer

__all__ = ["farthest_point_sample"]


def farthest_point_sample(
    points: Array,
    m: int | Sequence[int] | Array,
    *,
    start: int | Sequence[int] | Array = 0,
    point_splits: Splits | None = None,
    index_dtype: Any = "int64",
    check: bool = True,
    distinct: bool = True,
) -> Array:
    """Pick m distinct points, each the farthest from all earlier picks, exactly.

    Ties go to the lowest index. Points with a NaN or an infinity are never picked, and -1 stands
    for the picks beyond the finite ones. The result is [m], or [B, m] for a batch.

    Args:
        points: [N, D], or [B, N, D] for a dense batch, which gives indices local to each cloud.
        m: At most the size of the cloud. With one for each cloud, rows are as long as the largest
            and padded with -1.
        start: The first pick, counted within its cloud: one number, or one for each cloud. If that
            point is not finite, the first one that is.
        point_splits: [B + 1], rising from 0 to N: the clouds of a ragged batch. Indices count into
            all N points.
        index_dtype: int64 or int32, by name or as any framework's dtype.
        check: Check the splits, and `m` and `start` against them, for a wait on a GPU. If false, a
            short cloud is padded with -1, and a start past its end is its first point.
        distinct: If false, the cloud's first point repeats once every position is taken, as in
            other libraries.
    """
    return _SAMPLE.dispatch(
        points=points,
        m=m,
        start=start,
        point_splits=point_splits,
        index_dtype=index_dtype,
        check=check,
        distinct=distinct,
    )


class _Sample(Op[Array]):
    dense_batch = ("points",)

    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        m, splits = arguments["m"], arguments["point_splits"]
        clouds = arguments["points"].shape[:-2] if splits is None else (splits.shape[0] - 1,)
        width = max(m, default=0) if isinstance(m, list | tuple) else m
        return (Shaped((*clouds, width), arguments["index_dtype"]),)


_SAMPLE = _Sample("farthest_point_sample")
