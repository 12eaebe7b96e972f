"""What all layers that make kernel maps have to know of PyTorch's modes."""

import torch

import nearfield as nf


def is_forward_only() -> bool:
    """Whether a new map will give no gradient. An exported program may be trained later."""
    return not (torch.is_grad_enabled() or torch.compiler.is_compiling())


def promise_outputs(kernel_map: nf.KernelMap, *, training: bool) -> None:
    """Tells a compiler that some outputs remain, which it checks when the program runs.

    A batch norm branches on having no rows, or one in training, and could not be traced otherwise.
    """
    if torch.compiler.is_compiling():
        from torch.fx.experimental.symbolic_shapes import statically_known_true

        least, outputs = 2 if training else 1, kernel_map.num_outputs
        if not (
            statically_known_true(kernel_map.num_inputs < least)
            or statically_known_true(outputs < least)
        ):
            torch._check(outputs >= least)
