"""torch_scatter 2.1.2. Results are deterministic, and 16-bit values are summed in float32."""

from nearfield.compat.torch_scatter import _functions, composite
from nearfield.compat.torch_scatter import utils as utils
from nearfield.compat.torch_scatter._functions import *  # noqa: F403
from nearfield.compat.torch_scatter.composite import *  # noqa: F403

__all__ = []
__all__ += _functions.__all__
__all__ += composite.__all__
__version__ = "2.1.2"
