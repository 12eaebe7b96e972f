"""spconv 2.3.8. The layers are in `pytorch`, and the voxel generators for NumPy in `utils`."""

from nearfield.compat.spconv import constants
from nearfield.compat.spconv.core import ConvAlgo

__all__ = ["SPCONV_VERSION_NUMBERS", "ConvAlgo", "constants"]

__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [2, 3, 8]
