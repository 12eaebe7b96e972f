"""`spconv.pytorch.tables`: branches, and their joins."""

from collections.abc import Sequence
from typing import Any, Self

import torch

from nearfield.compat.spconv.pytorch.core import SparseConvTensor, require
from nearfield.compat.spconv.pytorch.functional import sparse_add
from nearfield.compat.spconv.pytorch.modules import SparseModule

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


def _features_of(owner: str, tensors: Sequence[SparseConvTensor]) -> list[torch.Tensor]:
    forms = [(list(x.spatial_shape), x.batch_size, x.indices.shape[0]) for x in tensors]
    require(all(form == forms[0] for form in forms), f"{owner}: tensors must have the same sites")
    return [x.features for x in tensors]


class ConcatTable(SparseModule):
    """Gives each child's result, in a list."""

    def add(self, module: torch.nn.Module) -> Self:
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]


class JoinTable(SparseModule):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(_features_of("JoinTable", input), 1))


class AddTable(SparseModule):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        first, *others = _features_of("AddTable", input)
        return input[0].replace_feature(sum(others, first))


class AddTableMisaligned(SparseModule):
    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)
