"""`spconv.core`."""

import enum


class ConvAlgo(enum.Enum):
    """Layers accept these, and all run the same kernels."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
