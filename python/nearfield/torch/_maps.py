"""What all layers that make kernel maps have to know of PyTorch's modes."""

import torch

import nearfield as nf

# Earlier compilers cannot trace the first.
_IS_KNOWN = "statically_known_true" if torch.__version__ >= "2.8" else "guard_size_oblivious"


def is_forward_only() -> bool:
    """Whether a new map will give no gradient. An exported program may be trained later."""
    return not (torch.is_grad_enabled() or torch.compiler.is_compiling())


def promise_outputs(kernel_map: nf.KernelMap, *, training: bool) -> None:
    """Tells a compiler that some outputs remain, which it checks when the program runs.

    A batch norm branches on having no rows, or one in training, and could not be traced otherwise.
    """
    if torch.compiler.is_compiling():
        from torch.fx.experimental import symbolic_shapes

        is_known = getattr(symbolic_shapes, _IS_KNOWN)
        least, outputs = 2 if training else 1, kernel_map.num_outputs
        if not (is_known(kernel_map.num_inputs < least) or is_known(outputs < least)):
            torch._check(outputs >= least)
