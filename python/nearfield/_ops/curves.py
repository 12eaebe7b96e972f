"""Space-filling curves."""

from typing import Any, Literal

from nearfield._runtime.call import Array
from nearfield._runtime.op import Arguments, Op, Shaped, Shapes
from nearfield._runtime.tracing import Tracer

__all__ = ["curve_codes", "curve_order"]


def curve_codes(
    coordinates: Array,
    curve: Literal["hilbert", "morton"] = "hilbert",
    *,
    bits: int = 16,
    batch_size: int | None = None,
    index_dtype: Any = "int64",
) -> Array:
    """Return [N]: the place of each cell on a curve through a square or a cube.

    The Hilbert curve is Skilling's, and a Morton code has the first axis highest, both as in Point
    Transformer V3. A cell outside the cube or the batch gives -1. It never waits for a GPU.

    Args:
        coordinates: [N, 2] or [N, 3], int32 or int64, with one more column in a batch.
        bits: The cube is `2**bits` cells wide, from 0.
        batch_size: Says that the first column is a batch index below it. That goes above the bits
            of the curve.
        index_dtype: int64 or int32, by name or as any framework's dtype. Codes have to fit below
            its sign bit.
    """
    return _CODES.dispatch(
        coordinates=coordinates,
        curve=curve,
        bits=bits,
        batch_size=batch_size,
        index_dtype=index_dtype,
    )


def curve_order(
    coordinates: Array,
    curve: Literal["hilbert", "morton"] = "hilbert",
    *,
    bits: int = 16,
    batch_size: int | None = None,
    index_dtype: Any = "int64",
) -> Array:
    """Return [N]: the rows by rising `curve_codes`, and the lowest first among equals.

    Cells outside the cube or the batch come last. Fewer `bits` make it faster.
    """
    return _ORDER.dispatch(
        coordinates=coordinates,
        curve=curve,
        bits=bits,
        batch_size=batch_size,
        index_dtype=index_dtype,
    )


class _AlongCurve(Op[Array]):
    def shapes(self, tracer: Tracer, arguments: Arguments) -> Shapes:
        return [Shaped((arguments["coordinates"].shape[0],), arguments["index_dtype"])]


_CODES = _AlongCurve("curve_codes")
_ORDER = _AlongCurve("curve_order")
