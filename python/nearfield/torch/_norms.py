"""Which norms can run in the kernel of a voxel convolution, and how."""

from typing import Any

import torch


def is_affine(norm: torch.nn.Module) -> bool:
    """Whether it only scales and shifts each channel."""
    is_batch_norm = type(norm) in (torch.nn.BatchNorm1d, torch.nn.SyncBatchNorm)
    return is_batch_norm and not norm.training and norm.running_var is not None


def folded(norm: Any, bias: torch.Tensor | None) -> dict[str, Any]:
    """The arguments of `voxel_conv` for a bias that such a norm follows."""
    mean = norm.running_mean
    if bias is not None:
        mean = mean.to(torch.promote_types(mean.dtype, torch.float32)) - bias
    return {
        "mean": mean,
        "variance": norm.running_var,
        "epsilon": norm.eps,
        "scale": norm.weight,
        "bias": norm.bias,
    }
