"""What a job says about itself, so that it can be checked before it starts."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearfield.io import PointCloud
from nearfield.io._description import replaced_by
from nearfield.io._names import PLY_PREFIX, Columns, Namer

ORIGINAL = "original_"  # In front of the name of an attribute that a result has replaced.


def no_results(cloud: PointCloud) -> Columns:
    return {}


class Job(NamedTuple):
    name: str
    settings: Mapping[str, Any]  # All that its results depend on, besides the files.
    #: Stand-ins for what it will add to a cloud, of the right names, types and shapes.
    preview: Callable[[PointCloud], Columns] = no_results
    thins: bool = False  # Whether it leaves points out, and always those that are not finite.


def stand_in(cloud: PointCloud, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    return np.broadcast_to(np.zeros((), dtype), (len(cloud.points), *shape))


def with_originals(cloud: PointCloud, results: Columns) -> Columns:
    """The results, and under new names the attributes whose place they take."""
    namer = Namer(name.removeprefix(PLY_PREFIX) for name in cloud.attributes)
    replaced = replaced_by(cloud.attributes, results)
    return {
        namer(ORIGINAL + name.removeprefix(PLY_PREFIX)): cloud.attributes[name] for name in replaced
    } | results
