"""A few points that a format treats as it would treat a whole stream of them.

A writer chooses types, names and a grid by looking at all values. The rows that can decide such a
choice are few, so a sample of them stands in for a cloud that is never held.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.io import _color
from nearfield.io._cloud import Spelling
from nearfield.io._description import Description, Field, Role
from nearfield.io._names import LAS_FIELDS, Columns, key

_EVEN_SHARE = 1000  # Rows that show the width of the cloud.
_DECIMALS = range(10)


def sample_of(cloud: Description) -> Description:
    if len(cloud.points) == 0:
        return cloud
    rows = list(range(0, len(cloud.points), len(cloud.points) // _EVEN_SHARE + 1))
    with np.errstate(invalid="ignore", over="ignore"):
        for axis in cloud.points.T:
            rows += _telling_rows(axis)
            steps = (axis.astype(np.float64) * 10**decimals for decimals in _DECIMALS)
            rows += [_largest(abs(step - np.rint(step))) for step in steps]
        for field in cloud.fields:
            for column in field.values.reshape(len(field.values), -1).T:
                rows += _telling_rows(np.ascontiguousarray(column))
    kept = np.unique(rows)
    fields = [
        Field(name, values[kept], role, given and {n: v[kept] for n, v in given.items()})
        for name, values, role, given in cloud.fields
    ]
    return replace(cloud, points=cloud.points[kept], fields=fields)


def joined(sample: Description, part: Description) -> Description:
    """The sample's points and then the part's, with the fields of both and the part's header."""
    before, after = _by_meaning(sample.fields), _by_meaning(part.fields)
    sizes = len(sample.points), len(part.points)
    fields = [
        _joined_field(before.get(meaning), after.get(meaning), sizes) for meaning in before | after
    ]
    details = part.details
    if details.spelling is not None:
        known = {field.name: field.values[: sizes[0]] for field in fields}
        details = replace(details, spelling=partial(_spelled_after, known, details.spelling))
    points = np.concatenate([sample.points, part.points])
    return replace(part, points=points, fields=fields, details=details, skipped=sizes[0])


def _largest(values: NDArray[Any]) -> int:
    return int(np.argmax(np.fmax(values, -np.inf)))


def _telling_rows(values: NDArray[Any]) -> Iterator[int]:
    if values.dtype.kind in "iu":
        yield from (int(values.argmin()), int(values.argmax()))
        if values.itemsize >= 4:
            yield _largest(values.astype(np.float32).astype(values.dtype) != values)
    elif values.dtype.kind == "f":
        yield from (_largest(values), _largest(-values), _largest(np.isnan(values)))
        yield _largest(abs(values - np.rint(values)))
        yield _largest(abs(values - values.astype(np.float32)))
    elif values.dtype.kind in "UT":
        yield _largest(np.strings.str_len(values))
        yield _largest(~np.strings.isdecimal(values))
    else:
        yield _largest(np.array([np.size(items) for items in values]))


def _by_meaning(fields: list[Field]) -> dict[tuple[object, int], Field]:
    """Files spell one field differently, but one file may have two that differ only so."""
    seen: Counter[object] = Counter()
    found: dict[tuple[object, int], Field] = {}
    for field in fields:
        meaning = field.role if field.role in (Role.COLOR, Role.NORMAL) else key(field.name)
        found[meaning, seen[meaning]] = field
        seen[meaning] += 1
    return found


def _joined_field(first: Field | None, second: Field | None, sizes: tuple[int, int]) -> Field:
    model = first or second
    assert model is not None
    parts = [
        _gaps(model, size) if field is None else field.values
        for field, size in zip((first, second), sizes, strict=True)
    ]
    if len({(part.shape[1:], _kind_of(part)) for part in parts}) > 1:
        earlier, own = (f"{_kind_of(part)} {list(part.shape[1:]) or ''}".strip() for part in parts)
        raise ValueError(f"attribute {model.name!r} holds {own}, but {earlier} in an earlier input")
    if np.result_type(*parts).kind == "f" and any(map(_has_long_integers, parts)):
        raise ValueError(
            f"attribute {model.name!r} has integers beyond 2^53, and reals in another input"
        )
    given = None
    if model.role is Role.COLOR and parts[0].dtype != parts[1].dtype:
        parts = list(map(_color.in_16_bits, parts))
    elif first and second and first.given and _form_of(first.given) == _form_of(second.given):
        given = {n: np.concatenate([v, (second.given or {})[n]]) for n, v in first.given.items()}
    return Field(model.name, np.concatenate(parts), model.role, given)


def _has_long_integers(values: NDArray[Any]) -> bool:
    return (
        values.dtype.kind in "iu"
        and max(-int(values.min(initial=0)), int(values.max(initial=0))) > 2**53
    )


def _form_of(columns: Columns | None) -> dict[str, np.dtype[Any]]:
    return {name: values.dtype for name, values in (columns or {}).items()}


def _kind_of(values: NDArray[Any]) -> str:
    return {"U": "text", "T": "text", "O": "lists"}.get(values.dtype.kind, "numbers")


def _gaps(field: Field, count: int) -> NDArray[Any]:
    """A table has the integer fields of LAS as reals, but a NaN would not fit those fields."""
    like, meaning = field.values, key(field.name)
    gaps = np.zeros((count, *like.shape[1:]), like.dtype)
    if like.dtype.kind == "O":
        gaps.fill(np.empty(0, np.uint8))
    elif like.dtype.kind in "iuf" and meaning in ("return_number", "number_of_returns"):
        gaps.fill(1)
    elif like.dtype.kind == "f" and (meaning == "gps_time" or meaning not in LAS_FIELDS):
        gaps.fill(np.nan)
    return gaps


def _spelled_after(known: Columns, spelling: Spelling, names: Collection[str]) -> Columns:
    return {
        name: np.concatenate([known[name].astype(cells.dtype.kind), cells])
        for name, cells in spelling(names).items()
    }
