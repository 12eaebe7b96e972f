"""Attribute names, between ours and those that a format allows."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.io._limits import check_field_count

Columns = dict[str, NDArray[Any]]

# CloudCompare loads the PLY properties with this prefix as scalar fields, and knows these by name.
_PLY_PREFIX = "scalar_"
_PLY_KNOWN = {"nx", "ny", "nz", "red", "green", "blue", "alpha"}

PLY_NORMAL = ("nx", "ny", "nz")
PCL_NORMAL = ("normal_x", "normal_y", "normal_z")
PDAL_NORMAL = ("NormalX", "NormalY", "NormalZ")


def find_name(names: Iterable[str], wanted: str) -> str | None:
    """That name, or else the first that only differs in letter case or by PLY's prefix."""
    matches = [name for name in names if _folded(name) == _folded(wanted)]
    return wanted if wanted in matches else next(iter(matches), None)


def _folded(name: str) -> str:
    return name.lower().removeprefix(_PLY_PREFIX)


def merged(own: Columns, added: Columns) -> Columns:
    """What is added replaces the columns that an earlier write of it would have left."""
    if "normal" in added:
        own = with_joined_normal(own)
    replaced = {_folded(name) for name in added}
    for name, values in added.items():
        if values.ndim == 2:
            replaced |= {_folded(f"{name}_{i + 1}") for i in range(values.shape[1])}
    return {n: v for n, v in own.items() if n in added or _folded(n) not in replaced} | added


def with_ply_names(columns: Columns, kept: Iterable[str]) -> Columns:
    """The names under which CloudCompare finds the columns, but for those that are `kept`."""
    kept = set(kept)

    def renamed(name: str, values: NDArray[Any]) -> str:
        is_normal = name == "normal" and values.shape[1:] == (3,)
        if name in kept or is_normal or name.startswith(_PLY_PREFIX) or values.dtype == object:
            return name
        return name.lower() if name.lower() in _PLY_KNOWN else _PLY_PREFIX + name

    return distinct(((renamed(n, v), v) for n, v in columns.items()), taken=())


def without_ply_prefix(columns: Columns) -> Columns:
    taken = {"", *"xyzXYZ", *columns}
    return {
        name if name.removeprefix(_PLY_PREFIX) in taken else name.removeprefix(_PLY_PREFIX): values
        for name, values in columns.items()
    }


def with_joined_normal(columns: Columns) -> Columns:
    """Makes one attribute, "normal", of three columns under any of their usual names."""
    if "normal" in columns:
        return columns
    for usual in (PLY_NORMAL, PCL_NORMAL, PDAL_NORMAL):
        names = [name for axis in usual if (name := find_name(columns, axis))]
        parts = [columns[name] for name in names]
        if len(parts) == 3 and all(part.ndim == 1 and part.dtype.kind == "f" for part in parts):
            return {
                "normal" if name == names[0] else name: (
                    np.stack(parts, axis=1) if name == names[0] else values
                )
                for name, values in columns.items()
                if name not in names[1:]
            }
    return columns


def single_columns(
    attributes: Mapping[str, NDArray[Any]], normal: tuple[str, str, str]
) -> list[tuple[str, NDArray[Any]]]:
    """Splits [N, C] into name_1 to name_C, and a normal into the format's names for it."""
    check_field_count(3 + sum(math.prod(values.shape[1:]) for values in attributes.values()))
    columns: list[tuple[str, NDArray[Any]]] = []
    for name, values in attributes.items():
        if values.ndim == 1:
            columns.append((name, values))
        elif name == "normal" and values.shape[1] == 3:
            columns += zip(normal, values.T, strict=True)
        else:
            columns += [(f"{name}_{i}", column) for i, column in enumerate(values.T, 1)]
    return columns


def as_word(name: str) -> str:
    """A name that is safe in any header: ASCII letters, digits and `_`, and not only that."""
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    return word if word.strip("_") else "unnamed"


def distinct(
    columns: Iterable[tuple[str, NDArray[Any]]], taken: Iterable[str] = "xyz", longest: int = 200
) -> Columns:
    """Cuts names to length, and numbers those that are taken already in any letter case."""
    used = {name.lower() for name in taken}
    named: Columns = {}
    for wish, values in columns:
        name, number = wish[:longest], 1
        while name.lower() in used:
            number += 1
            name = f"{wish[: longest - 1 - len(str(number))]}_{number}"
        used.add(name.lower())
        named[name] = values
    return named


def require_numbers(columns: Mapping[str, NDArray[Any]], format_name: str) -> None:
    for name, values in columns.items():
        if values.dtype.kind not in "iuf":
            held, better = ("lists", ".ply") if values.dtype == object else ("text", ".csv")
            raise ValueError(
                f"attribute {name!r} holds {held}, which {format_name} cannot store; {better} can"
            )
