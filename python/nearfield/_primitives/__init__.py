"""The ops as compilers see them: flat arguments, the shapes of results, and gradient rules.

Nothing here knows a framework. `nearfield.torch` and `nearfield.jax` bind what it describes.
"""

from nearfield._primitives import boxes, conv, features, grouping, lists, pairs, search, trilinear

PRIMITIVES = (
    *search.PRIMITIVES,
    *lists.PRIMITIVES,
    *grouping.PRIMITIVES,
    *pairs.PRIMITIVES,
    *conv.PRIMITIVES,
    *boxes.PRIMITIVES,
    *features.PRIMITIVES,
    *trilinear.PRIMITIVES,
)
