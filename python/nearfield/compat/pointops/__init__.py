"""Pointcept's pointops. An offset holds the end of each stacked cloud, and indices are int32."""

from nearfield.compat.pointops import _grouping, _search
from nearfield.compat.pointops._grouping import *  # noqa: F403
from nearfield.compat.pointops._search import *  # noqa: F403

__all__ = []
__all__ += _grouping.__all__
__all__ += _search.__all__
