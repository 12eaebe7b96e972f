"""`open3d.ml.torch.classes`."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

__all__ = ["RaggedTensor"]


def _arithmetic(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._with(function(self.values, self._operand(other)))


def _in_place(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Any]:
    def method(self: "RaggedTensor", other: Any) -> "RaggedTensor":
        function(self.values, self._operand(other))
        return self

    return method


class RaggedTensor:
    """Rows of different lengths: row i is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: Tensor
    row_splits: Tensor

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise ValueError("RaggedTensor: make one with RaggedTensor.from_row_splits")

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, validate: bool = True, copy: bool = True
    ) -> Self:
        """Lists become float64 and int64, NumPy arrays are shared, and `copy` clones tensors."""
        self = cls.__new__(cls)
        self.values = _tensor(values, torch.float64, copy)
        splits = _tensor(row_splits, torch.int64, copy)
        if splits.dtype != torch.int64:
            raise RuntimeError(f"RaggedTensor: row_splits must be int64, got {splits.dtype}")
        if validate and not _rises(splits, len(self.values)):
            raise RuntimeError(
                f"RaggedTensor: row_splits must rise from 0 to {len(self.values)}, got {splits}"
            )
        self.row_splits = splits.to(self.values.device)
        return self

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def shape(self) -> list[int | None]:
        return [len(self), None, *self.values.shape[1:]]

    @property
    def requires_grad(self) -> bool:
        return self.values.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.values.requires_grad = value

    def clone(self) -> Self:
        """Copies the values, and shares the splits."""
        return self._with(self.values.clone())

    def to_list(self) -> list[Tensor]:
        return list(self)

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, index: int) -> Tensor:
        row = range(len(self))[operator.index(index)]
        return self.values[slice(*self.row_splits[row : row + 2].tolist())]

    def __iter__(self) -> Iterator[Tensor]:
        splits = self.row_splits.tolist()
        return (self.values[splits[row] : splits[row + 1]] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"RaggedTensor(values={self.values}, row_splits={self.row_splits})"

    __add__, __iadd__ = _arithmetic(operator.add), _in_place(operator.iadd)
    __sub__, __isub__ = _arithmetic(operator.sub), _in_place(operator.isub)
    __mul__, __imul__ = _arithmetic(operator.mul), _in_place(operator.imul)
    __truediv__, __itruediv__ = _arithmetic(operator.truediv), _in_place(operator.itruediv)
    __floordiv__, __ifloordiv__ = _arithmetic(operator.floordiv), _in_place(operator.ifloordiv)

    def _with(self, values: Tensor) -> Self:
        return self.from_row_splits(values, self.row_splits, validate=False, copy=False)

    def _operand(self, other: Any) -> Any:
        if isinstance(other, int | float | Tensor):
            return other
        if not isinstance(other, RaggedTensor):
            raise ValueError(
                "RaggedTensor: the operand must be a number, a tensor or a RaggedTensor, got "
                f"{type(other).__name__}"
            )
        if not torch.equal(self.row_splits, other.row_splits):
            raise ValueError("RaggedTensor: the operand must have the same row_splits")
        return other.values


def _tensor(given: Any, list_dtype: torch.dtype, copy: bool) -> Tensor:
    if isinstance(given, Tensor):
        return given.clone() if copy else given
    if isinstance(given, np.ndarray):
        return torch.from_numpy(given)
    return torch.tensor(given, dtype=list_dtype)


def _rises(splits: Tensor, end: int) -> bool:
    if splits.ndim != 1 or len(splits) == 0:
        return False
    return bool((splits[0] == 0) & (splits[-1] == end) & (splits.diff() >= 0).all())
