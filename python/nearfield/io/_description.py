"""What a cloud means, apart from how any format spells it.

Every write goes through here. `describe` recognises what the attributes are, wherever they came
from, and a writer states its `Conventions` for each of those things. So no code knows two formats.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfield.io import _color
from nearfield.io._cloud import Details, PointCloud, spans
from nearfield.io._crs import crs_of_units
from nearfield.io._formats import holds_crs, is_las, is_same_format
from nearfield.io._limits import check_field_count
from nearfield.io._names import (
    PCL_NORMAL,
    PLY_NORMAL,
    PLY_PREFIX,
    Columns,
    Namer,
    find_vector,
    key,
)


class Role(Enum):
    """In the order in which fields get to pick their names."""

    COLOR = auto()  # [N, 3], with the depth of its type: uint8 or uint16.
    NORMAL = auto()  # [N, 3]
    NATIVE = auto()  # From a file of the very format that is written, so it stays as it is.
    OTHER = auto()


class Field(NamedTuple):
    name: str
    values: NDArray[Any]
    role: Role
    given: Columns | None = None  # A colour's channels as they came, unless they were packed.


class Conventions(NamedTuple):
    """The columns that a format makes of each kind of field."""

    color: Callable[[NDArray[Any]], Columns] | None  # None where any depth and name will do.
    normal: Callable[[NDArray[Any]], Columns]
    other: Callable[[str, NDArray[Any]], tuple[str, NDArray[Any]]]
    splits: bool  # Whether [N, C] has to become name_1 to name_C.


@dataclass(frozen=True)
class Description:
    """A cloud on its way into a file."""

    points: NDArray[np.floating[Any]]
    origin: NDArray[np.float64]
    fields: list[Field]
    added: frozenset[str]  # The names that the caller asked to have written.
    crs: Any
    las_header: Any
    details: Details  # Only as far as they hold in this format, and for these points.
    is_native: bool  # Whether the cloud came from a file of this format.
    #: Of a cloud that is never held whole, these points are only a sample. Then `parts` gives all
    #: `total` of them, each part behind a copy of the sample that is `skipped`.
    parts: "Callable[[], Iterator[Description]] | None" = None
    total: int = 0
    skipped: int = 0

    @property
    def count(self) -> int:
        return len(self.points) if self.parts is None else self.total

    def blocks(
        self, columns: Columns, columns_of: "Callable[[Description], Columns]", size: int
    ) -> "Iterator[tuple[Description, Columns, list[slice]]]":
        """Each part, its columns, and its rows to write in blocks. `columns` are this one's."""
        for part in [self] if self.parts is None else self.parts():
            own = columns if part is self else columns_of(part)
            forms = [{(name, v.dtype) for name, v in both.items()} for both in (own, columns)]
            if odd := sorted({name for name, _ in forms[0] ^ forms[1]}):
                raise ValueError(f"no one type holds the values of {', '.join(odd)} in all inputs")
            rows = spans(len(part.points) - part.skipped, size)
            yield part, own, [slice(r.start + part.skipped, r.stop + part.skipped) for r in rows]

    def coordinates(self, rows: slice = slice(None)) -> NDArray[np.floating[Any]]:
        """With their origin back."""
        return self.points[rows] + self.origin if self.origin.any() else self.points[rows]

    def columns(self, conventions: Conventions) -> Columns:
        """The fields in their order, under names that differ from each other and from the axes."""
        widths = (math.prod(f.values.shape[1:]) if conventions.splits else 1 for f in self.fields)
        check_field_count(3 + sum(widths))
        wishes = [
            (field.role, name, values)
            for field in self.fields
            for name, values in _columns_of(field, conventions)
        ]
        check_field_count(3 + len(wishes))
        namer = Namer("xyz")
        claimed = {name for role, name, _ in wishes if role in (Role.COLOR, Role.NORMAL)}
        names: dict[int, str] = {}
        for at in sorted(range(len(wishes)), key=lambda at: wishes[at][0].value):
            role, wish, _ = wishes[at]
            free = namer(wish)
            names[at] = wish if role is Role.NATIVE and wish not in claimed else free
            claimed.add(names[at])
        return {names[at]: values for at, (_, _, values) in enumerate(wishes)}


def describe(
    cloud: PointCloud, added: Columns, target: Path, *, may_be_native: bool = True
) -> Description:
    """What is `added` takes the place of the attributes that are `replaced_by` it."""
    gone = replaced_by(cloud.attributes, added)
    columns = {n: v for n, v in cloud.attributes.items() if n in added or n not in gone} | added
    details = cloud.details
    is_whole = details.size == len(cloud.points)
    if not may_be_native:
        is_native, native = False, frozenset[str]()
    elif is_las(target) and cloud.las_header is not None:
        is_native, native = True, frozenset(cloud.las_header.point_format.dimension_names)
    else:
        is_native = cloud.source is not None and is_same_format(cloud.source, target)
        native = details.names if is_native else frozenset()

    is_part = not is_whole and added.keys().isdisjoint(_color.color_names(columns))
    fields = recognise(columns, native - added.keys(), details.brightest if is_part else 0)
    for at, (name, values, role, _) in enumerate(fields):
        if role is Role.OTHER and name in native:
            fields[at] = Field(name, values, Role.NATIVE)
        elif role is Role.OTHER and cloud.source is not None and not is_native:
            fields[at] = Field(_without_prefix(name, columns), values, role)

    if not is_native:
        details = Details(axes=details.axes)
    elif not is_whole:
        details = replace(details, structure=None)
    return Description(
        cloud.points,
        cloud.origin,
        fields,
        frozenset(added),
        crs_of_units(cloud) if holds_crs(target) else None,
        cloud.las_header,
        details,
        is_native,
    )


def recognise(
    columns: Columns, left: Iterable[str] = (), brightest: float | Callable[[], float] = 0
) -> list[Field]:
    """Joins the columns of a colour and of a normal, but for those that are to be `left` alone."""
    left = set(left)
    free = {name: values for name, values in columns.items() if name not in left}
    made: dict[str, list[Field]] = {}
    if names := normal_names(free):
        parts = [free[name] for name in names]
        normal = parts[0] if len(parts) == 1 else np.stack(parts, axis=1)
        made |= {name: [] for name in names} | {names[0]: [Field("normal", normal, Role.NORMAL)]}
    if (names := _color.color_names(free)) and (found := _color.decode(free, names, brightest)):
        given = {name.removeprefix(PLY_PREFIX): free[name] for name in names}
        is_packed = len(names) == 1 and free[names[0]].ndim == 1
        color = Field("color", found[0], Role.COLOR, None if is_packed else given)
        made |= {name: [] for name in names} | {names[0]: [color]}
        if found[1] is not None:
            made[names[0]].append(Field("alpha", found[1], Role.OTHER))
    return [
        field
        for name, values in columns.items()
        for field in made.get(name, [Field(name, values, Role.OTHER)])
    ]


def normal_names(columns: Columns) -> list[str]:
    return find_vector(columns, ("normal", "normals"), (PLY_NORMAL, PCL_NORMAL))


def replaced_by(own: Columns, added: Columns) -> list[str]:
    """Those of the same name or meaning, and those that an earlier write would have left."""
    keys = set(map(key, added))
    for name, values in added.items():
        if values.ndim == 2:
            keys |= {key(f"{name}_{i + 1}") for i in range(values.shape[1])}
    same = set()
    for names_in in (normal_names, _color.color_names):
        rest = dict(own) if names_in(added) else {}
        while names := names_in(rest):
            same.update(names)
            rest = {name: values for name, values in rest.items() if name not in same}
    return [name for name in own if name in same or key(name) in keys]


def components(names: Iterable[str], vectors: NDArray[Any]) -> Columns:
    return dict(zip(names, vectors.T, strict=True))


def as_numbers(name: str, values: NDArray[Any], format_name: str) -> NDArray[Any]:
    """For a format without text. Codes such as 0001 become numbers, if that keeps them apart."""
    if values.dtype.kind in "iuf":
        return values
    if values.dtype.kind in "UT" and np.strings.isdecimal(values).all():
        words = set(values.ravel().tolist())
        if all(len(word) < 16 for word in words) and len(set(map(int, words))) == len(words):
            return values.astype(np.int64)
    held, better = ("lists", ".ply") if values.dtype == object else ("text", ".csv")
    raise ValueError(
        f"attribute {name!r} holds {held}, which {format_name} cannot store; {better} can"
    )


def _columns_of(field: Field, conventions: Conventions) -> Iterable[tuple[str, NDArray[Any]]]:
    name, values, role, given = field
    if role is Role.COLOR:
        if conventions.color is None:
            return (given or _color.channels(values)).items()
        return conventions.color(values).items()
    if role is Role.NORMAL:
        return conventions.normal(values).items()
    parts = [(name, values)]
    if conventions.splits and values.ndim == 2:
        parts = [(f"{name}_{i}", column) for i, column in enumerate(values.T, 1)]
    return parts if role is Role.NATIVE else [conventions.other(*part) for part in parts]


def _without_prefix(name: str, taken: Iterable[str]) -> str:
    bare = name.removeprefix(PLY_PREFIX)
    return name if bare.lower() in ("", "x", "y", "z") or bare in taken else bare
