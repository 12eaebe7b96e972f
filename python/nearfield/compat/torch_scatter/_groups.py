"""Turns an index along any axis into the segments of rows that the native ops take.

The axes on which the index varies go in front of the reduced one, and count as its lines. The
others, as where an index was only expanded, go behind it as channels.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

import nearfield as nf

_SMALL_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16)


class Groups:
    #: What the native ops are told.
    segments: dict[str, Any]

    def __init__(self, op: str, shape: Sequence[int], index: torch.Tensor, dim: int) -> None:
        """`index` has the leading axes of `shape`, or lengths of 1 in their place."""
        if index.dtype not in (torch.int64, torch.int32):
            raise TypeError(f"{op}: the index must be int64, got {index.dtype}")
        others = [axis for axis in range(len(shape)) if axis != dim]
        if index.ndim > len(shape) or any(
            index.shape[axis] not in (1, shape[axis]) for axis in others if axis < index.ndim
        ):
            raise ValueError(
                f"{op}: an index of shape {tuple(index.shape)} does not fit src, {tuple(shape)}"
            )
        varying = [
            x
            for x in others
            if x < index.ndim and index.shape[x] != 1 and (index.stride(x) or not shape[x])
        ]
        self._op, self._dim = op, dim
        self._order = [*varying, dim, *(axis for axis in others if axis not in varying)]
        self._lines = [shape[axis] for axis in varying]
        self._channels = [shape[axis] for axis in self._order[len(varying) + 1 :]]
        #: [lines, its length]
        self.index = self._one_for_each_line(index)
        #: Of the reduced axis, before and after.
        self.length = self.size = shape[dim]
        # A line may end in a segment that only takes up the rows between two lines.
        self._spare = 0

    def _one_for_each_line(self, index: torch.Tensor) -> torch.Tensor:
        kept = self._order[: len(self._lines) + 1]
        for axis in range(index.ndim):
            if axis not in kept and index.shape[axis] != 1:
                index = index.narrow(axis, 0, 1) if index.shape[axis] else index.sum(axis, True)
        length = index.shape[self._dim] if self._dim < index.ndim else 1
        if self._dim < index.ndim - 1 and self._lines:
            index = index.movedim(self._dim, -1)
        return index.reshape(math.prod(self._lines), length)

    def _numbered(self, limit: int, step: int) -> torch.Tensor:
        """The index, counted through all lines. Entries from `limit` on stay out of range."""
        if not self._lines:
            return self.index[0]
        firsts = torch.arange(len(self.index), device=self.index.device)[:, None] * step
        return (self.index + firsts).where((self.index >= 0) & (self.index < limit), -1).flatten()

    def rows(self, tensor: torch.Tensor) -> torch.Tensor:
        """Of one with a place for each element, or for each group."""
        count = len(self.index) * tensor.shape[self._dim]
        if self._dim or self._lines:
            tensor = tensor.permute(self._order).reshape(count, *self._channels)
        return tensor.int() if tensor.dtype in _SMALL_INTEGERS else tensor

    def restored(self, rows: torch.Tensor, length: int) -> torch.Tensor:
        if not (self._dim or self._lines):
            return rows
        back = [self._order.index(axis) for axis in range(len(self._order))]
        return rows.reshape(*self._lines, length, *rows.shape[1:]).permute(back).contiguous()

    def grouped(self, rows: torch.Tensor) -> torch.Tensor:
        """From a native result with a row for each segment."""
        found = self.restored(rows, self.size + self._spare)
        return found.narrow(self._dim, 0, self.size).contiguous() if self._spare else found

    def reduce(self, src: torch.Tensor, reduce: Any, **options: Any) -> torch.Tensor:
        return self.grouped(nf.segment_reduce(self.rows(src), reduce, **self.segments, **options))

    def extremes(self, src: torch.Tensor, reduce: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The values, and their places on the axis, or its length for an empty group."""
        options = {"skip_nan": True, "return_positions": True}
        values, rows = nf.segment_reduce(self.rows(src), reduce, **self.segments, **options)
        places = rows % max(self.length, 1) if self._lines else rows
        return self.grouped(values), self.grouped(places.where(rows >= 0, self.length))

    def counts(self) -> torch.Tensor:
        """In a shape that broadcasts to the groups'."""
        shape = len(self.index) * self.length, *[1] * len(self._channels)
        return self.grouped(nf.segment_reduce(self.index.new_ones(shape), **self.segments))

    def expand(self, values: torch.Tensor) -> torch.Tensor:
        """For each element, its group's value."""
        if self._spare:
            values = torch.nn.functional.pad(
                values, [0, 0] * (values.ndim - 1 - self._dim) + [0, 1]
            )
        segments = {name: x for name, x in self.segments.items() if name != "num_segments"}
        rows = nf.segment_expand(
            self.rows(values), num_rows=len(self.index) * self.length, **segments
        )
        return self.restored(rows, self.length).to(values.dtype)

    def require_shape(self, out: torch.Tensor, found: torch.Tensor) -> None:
        if (out.shape, out.dtype) != (found.shape, found.dtype):
            raise ValueError(
                f"{self._op}: out must be {found.dtype} of shape {tuple(found.shape)}, "
                f"got {out.dtype} of shape {tuple(out.shape)}"
            )


class ByIndex(Groups):
    def __init__(
        self,
        op: str,
        shape: Sequence[int],
        index: torch.Tensor,
        dim: int,
        size: int | None,
        is_sorted: bool = False,
    ) -> None:
        if not -len(shape) <= dim < len(shape):
            raise ValueError(f"{op}: dim must be one of the {len(shape)} axes of src, got {dim}")
        dim %= len(shape)
        super().__init__(
            op, shape, index.reshape([1] * dim + [*index.shape]) if index.ndim == 1 else index, dim
        )
        if self.index.shape[1] != self.length:
            self.index = self.index.expand(-1, self.length)
        self.size = _largest(index, -1) + 1 if size is None else size
        self.segments = {
            "ids": self._numbered(self.size, self.size),
            "num_segments": len(self.index) * self.size,
            "is_sorted": is_sorted,
            "check": _may_wait(index),
        }


class ByPointers(Groups):
    def __init__(
        self, op: str, shape: Sequence[int], indptr: torch.Tensor, length: int | None
    ) -> None:
        """`length` is that of the elements' axis, by default the largest pointer."""
        if indptr.ndim == 0:
            raise ValueError(f"{op}: indptr must have an axis")
        if indptr.shape[-1] == 0:
            indptr = indptr.new_zeros(*indptr.shape[:-1], 1)
        super().__init__(op, shape, indptr, indptr.ndim - 1)
        self.length = _largest(indptr, 0) if length is None else length
        self.size, self._spare = indptr.shape[-1] - 1, int(bool(self._lines))
        splits = self._numbered(self.length + 1, self.length)
        if self._spare:
            splits = torch.cat([splits, splits.new_full([1], len(self.index) * self.length)])
        self.segments = {"splits": splits, "check": _may_wait(indptr)}


def _largest(index: torch.Tensor, least: int) -> int:
    return torch.sym_max(index.max().item(), least) if index.numel() else least  # type: ignore[return-value]


def _may_wait(index: torch.Tensor) -> bool:
    """The originals can be captured in a CUDA graph, where no index can be checked."""
    return torch.compiler.is_compiling() or not (
        index.is_cuda and torch.cuda.is_current_stream_capturing()
    )
