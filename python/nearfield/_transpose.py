"""Groups the pairs of any search's result by point."""

from typing import Any

from nearfield import _core
from nearfield._call import Array, Call
from nearfield._neighbors import Neighbors
from nearfield._tracing import tracer_of


def transpose_pairs(neighbors: Any, num_points: int | None) -> tuple[Neighbors, Array]:
    """The new list, without what belongs to the pairs, and the old slot of each new one."""
    if tracer := tracer_of(neighbors._indices, neighbors._splits):
        arguments = {"neighbors": neighbors, "num_points": num_points}
        return tracer.call("transpose", arguments)  # type: ignore[no-any-return]
    call = Call("transpose", "indices", neighbors.indices)
    fields = neighbors._fields(call)
    size = None if num_points is None else call.integer("num_points", num_points)
    indices, splits, counts, overflow, bound, order = _core.transpose(call.context, fields, size)
    found = Neighbors.__new__(Neighbors)
    found._distances = found._shifts = found._query_splits = None
    found._indices, found._splits = call.result(indices), call.result(splits)
    found._counts, found._overflow = call.result(counts), call.result(overflow)
    found._index_bound, found._num_clouds = bound, fields[3]
    return found, call.result(order)
