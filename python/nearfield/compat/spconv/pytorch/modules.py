"""`spconv.pytorch.modules`: containers, and layers without a kernel."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch

from nearfield.compat.spconv.pytorch.core import SparseConvTensor

__all__ = [
    "Identity",
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "ToDense",
    "is_spconv_module",
]


class SparseModule(torch.nn.Module):
    """Marks a module that takes a SparseConvTensor, and not its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


def is_spconv_module(module: Any) -> bool:
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


def _on_features(function: Callable[[torch.Tensor], torch.Tensor], x: Any) -> Any:
    return (
        x.replace_feature(function(x.features)) if isinstance(x, SparseConvTensor) else function(x)
    )


class SparseSequential(SparseModule):
    """Gives a SparseModule the tensor, and any other module its features, if there are any."""

    def __init__(self, *modules: Any, **named: torch.nn.Module) -> None:
        super().__init__()
        is_dictionary = len(modules) == 1 and isinstance(modules[0], OrderedDict)
        for name, module in [
            *(modules[0].items() if is_dictionary else enumerate(modules)),
            *named.items(),
        ]:
            if str(name) in self._modules:
                raise ValueError(f"SparseSequential: two modules have the name {name}")
            self.add_module(str(name), module)

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def add(self, module: torch.nn.Module, name: str | None = None) -> None:
        if name is None and str(len(self)) in self._modules:
            raise KeyError(f"SparseSequential: two modules have the name {len(self)}")
        self.add_module(name or str(len(self)), module)

    def forward(self, input: Any) -> Any:
        module: Any
        for module in self._modules.values():
            if is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            elif _may_have_rows(input):
                input = input.replace_feature(module(input.features))
        return input


def _may_have_rows(x: SparseConvTensor) -> bool:
    """A compiler cannot branch on a number of rows that depends on the data."""
    return torch.compiler.is_compiling() or x.indices.shape[0] != 0


class SparseBatchNorm(torch.nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseReLU(torch.nn.ReLU):
    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseIdentity(torch.nn.Identity):
    pass


class Identity(torch.nn.Identity):
    pass


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x
