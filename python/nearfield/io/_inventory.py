"""What a file holds, in a few numbers that one pass over its chunks gives."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.io._cloud import PointCloud
from nearfield.io._crs import System, system_of
from nearfield.io._names import find_name

_MOST_CLASSES = 1024  # A column with more values holds something else.


@dataclass
class Attribute:
    type: str
    width: int
    #: Of its finite numbers.
    min: float | None = None
    max: float | None = None

    def include(self, values: NDArray[Any]) -> None:
        if values.dtype.kind in "biuf" and (finite := values[np.isfinite(values)]).size:
            low, high = finite.min().item(), finite.max().item()
            self.min = low if self.min is None else min(self.min, low)
            self.max = high if self.max is None else max(self.max, high)


@dataclass
class Inventory:
    points: int = 0
    not_finite: int = 0
    system: System = field(default_factory=System)
    #: x, y and z, over the finite points.
    axes: list[Attribute] = field(default_factory=lambda: [Attribute("", 1) for _ in "xyz"])
    attributes: dict[str, Attribute] = field(default_factory=dict)
    #: None if there are too many to be classes.
    classes: Counter[Any] | None = field(default_factory=Counter)

    @classmethod
    def of(cls, chunks: Iterable[PointCloud]) -> "Inventory":
        inventory = cls()
        for chunk in chunks:
            inventory._include(chunk)
        return inventory

    def density(self) -> float | None:
        """The finite points for each unit of area, over their bounds in x and y."""
        area = math.prod((axis.max or 0) - (axis.min or 0) for axis in self.axes[:2])
        density = (self.points - self.not_finite) / area if area > 0 else math.inf
        return density if math.isfinite(density) else None

    def _include(self, chunk: PointCloud) -> None:
        finite = chunk.points[np.isfinite(chunk.points).all(axis=1)]
        self.points += len(chunk.points)
        self.not_finite += len(chunk.points) - len(finite)
        self.system = system_of(chunk)
        for axis, values in zip(self.axes, finite.T, strict=True):
            axis.include(values)
        for name, values in chunk.attributes.items():
            kind = {"U": "text", "T": "text", "O": "list"}.get(values.dtype.kind, values.dtype.name)
            empty = Attribute(kind, math.prod(values.shape[1:]))
            self.attributes.setdefault(name, empty).include(values)
        columns = {n: v for n, v in chunk.attributes.items() if v.ndim == 1 and v.dtype != object}
        if self.classes is not None and (found := find_name(columns, "classification")):
            for value, count in zip(*np.unique(columns[found], return_counts=True), strict=True):
                self.classes[_class_of(value)] += int(count)
            if len(self.classes) > _MOST_CLASSES:
                self.classes = None


def _class_of(value: Any) -> int | str:
    """Other formats keep the numbers of classes in reals."""
    return int(value) if isinstance(value, np.number) and float(value).is_integer() else str(value)
