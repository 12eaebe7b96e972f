"""Neighbours from a dense table of voxels."""

from collections.abc import Sequence

from nearfield._runtime.call import Array, as_sequence
from nearfield._runtime.op import Arguments, Op, Shapes, shaped_like
from nearfield._runtime.tracing import Tracer

__all__ = ["voxel_query"]


def voxel_query(
    points: Array,
    queries: Array,
    cells: Array,
    table: Array,
    *,
    reach: int | Sequence[int],
    radius: float,
    nsample: int,
    check: bool = True,
) -> Array:
    """Find points in the cells around each query, as Voxel R-CNN does.

    A query walks the cells within reach of its own, the last axis fastest, and keeps the first
    `nsample` points within the radius. Cells beyond the table are empty.

    Args:
        points: [N, 3].
        queries: [M, 3].
        cells: [M, 4], int32 or int64: each query's place in the table.
        table: [B, X, Y, Z], int32 or int64: the point in each cell, or a negative number.
        reach: In cells, to each side: one number, or one for each of X, Y and Z.
        radius: Inclusive.
        check: Raise IndexError on meeting an entry past the points, for a wait on a GPU. If false,
            its cell counts as empty.

    Returns:
        [M, nsample] in the dtype of the table, padded with -1.
    """
    return _QUERY.dispatch(
        points=points,
        queries=queries,
        cells=cells,
        table=table,
        reach=as_sequence(reach),
        radius=radius,
        nsample=nsample,
        check=check,
    )


class _Query(Op[Array]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        shape = arguments["queries"].shape[0], arguments["nsample"]
        return [shaped_like(arguments["table"], shape)]


_QUERY = _Query("voxel_query")
