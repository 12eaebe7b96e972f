"""The points of a file that a command is to take, by their class and their place."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nearfield.io._cloud import PointCloud
from nearfield.io._names import find_name


@dataclass(frozen=True)
class Selection:
    classes: tuple[int, ...] | None = None
    bounds: tuple[float, ...] | None = None  # The lowest x and y, and then the highest.

    @classmethod
    def of(cls, classes: Iterable[int] | None, bounds: Iterable[float] | None) -> "Selection":
        return cls(
            None if classes is None else _checked_classes(list(classes)),
            None if bounds is None else _checked_bounds(list(bounds)),
        )

    def __bool__(self) -> bool:
        return self != Selection()

    def apply(self, cloud: PointCloud) -> PointCloud:
        if not self:
            return cloud
        kept = np.ones(len(cloud.points), bool)
        if self.classes is not None:
            columns = [n for n, v in cloud.attributes.items() if v.ndim == 1]
            name = find_name(columns, "classification")
            if name is None or cloud.attributes[name].dtype.kind not in "iuf":
                raise ValueError(
                    f"{cloud.source or 'the cloud'} has no classification in numbers, "
                    "so no classes can be chosen"
                )
            kept &= np.isin(cloud.attributes[name], self.classes)
        if self.bounds is not None:
            places, corners = cloud.points[:, :2], np.reshape(self.bounds, (2, 2))
            if cloud.las_header is not None:  # Scaling rounds a point on an edge to either side.
                corners = corners + np.outer([-1e-3, 1e-3], abs(cloud.las_header.scales[:2]))
            with np.errstate(over="ignore"):
                low, high = (corners - cloud.origin[:2]).astype(places.dtype)
            kept &= ((places >= low) & (places <= high)).all(axis=1)
        return cloud.select(kept)


def _checked_classes(classes: list[int]) -> tuple[int, ...]:
    if not classes or not all(isinstance(x, numbers.Integral) and 0 <= x < 2**32 for x in classes):
        raise ValueError(f"classes must be whole numbers from 0, such as 2,6, got {classes}")
    return tuple(sorted(set(map(int, classes))))


def _checked_bounds(bounds: list[float]) -> tuple[float, ...]:
    are_numbers = len(bounds) == 4 and all(isinstance(x, numbers.Real) for x in bounds)
    if not (are_numbers and bounds[0] <= bounds[2] and bounds[1] <= bounds[3]):
        raise ValueError(
            f"bounds must be XMIN,YMIN,XMAX,YMAX, with no minimum above its maximum, got {bounds}"
        )
    return tuple(map(float, bounds))
