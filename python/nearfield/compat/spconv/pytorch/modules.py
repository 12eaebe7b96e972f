"""`spconv.pytorch.modules`: containers, and layers without a kernel."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch

from nearfield.compat.spconv.pytorch.core import SparseConvTensor
from nearfield.torch._norms import is_affine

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

    def _takes_epilogue(self) -> bool:
        """Whether it has a `_with_epilogue(input, norm, relu)`, which runs those in its kernel."""
        return False


def is_spconv_module(module: Any) -> bool:
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


def _on_features(function: Callable[[torch.Tensor], torch.Tensor], x: Any) -> Any:
    return (
        x.replace_feature(function(x.features)) if isinstance(x, SparseConvTensor) else function(x)
    )


class SparseSequential(SparseModule):
    """Gives a SparseModule the tensor, and any other module its features, if there are any.

    Without gradients, a batch norm in `eval()` mode and a ReLU run in the convolution before them.
    """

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
        modules: list[Any] = list(self._modules.values())
        may_fuse, at = _may_fuse(), 0
        while at < len(modules):
            module, at = modules[at], at + 1
            if not isinstance(input, SparseConvTensor):
                input = module(input)
            elif not is_spconv_module(module):
                if _may_have_rows(input):
                    input = input.replace_feature(module(input.features))
            elif may_fuse and any(epilogue := _epilogue_of(module, modules[at : at + 2])):
                input = module._with_epilogue(input, *epilogue)
                at += sum(map(bool, epilogue))
            else:
                input = module(input)
        return input


def _may_fuse() -> bool:
    """Only in plain inference, and only if no hook could miss the modules that are not called."""
    hooks = torch.nn.modules.module
    return not (
        torch.is_grad_enabled()
        or torch.compiler.is_compiling()
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
    )


def _is_plain(module: torch.nn.Module) -> bool:
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def _epilogue_of(layer: Any, following: list[Any]) -> tuple[Any, bool]:
    """The norm that follows a convolution, if any, and whether a ReLU is next."""
    if not (isinstance(layer, SparseModule) and layer._takes_epilogue() and _is_plain(layer)):
        return None, False
    norm = None
    if following and is_affine(following[0]) and _is_plain(following[0]):
        norm, *following = following
    return norm, bool(following) and type(following[0]) is torch.nn.ReLU and _is_plain(following[0])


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
