"""The parameters that all convolution layers have."""

import math
from typing import Any

import torch


class KernelModule(torch.nn.Module):
    """Has `kernel`, [*kernel_size, Cin, Cout], and `bias`, [Cout]."""

    kernel_size: tuple[int, ...]
    in_channels: int
    out_channels: int

    def _make_parameters(self, *, bias: bool, device: Any, dtype: torch.dtype | None) -> None:
        def parameter(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))

        self.kernel = parameter(*self.kernel_size, self.in_channels, self.out_channels)
        self.bias = parameter(self.out_channels) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """The kernel is uniform within 1 / sqrt(cells * in_channels), and the bias zero."""
        bound = 1 / math.sqrt(math.prod(self.kernel_size) * self.in_channels)
        torch.nn.init.uniform_(self.kernel, -bound, bound)
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)
