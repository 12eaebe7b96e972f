"""Which columns of a table are x, y and z."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

SKIPPED = "_"  # As the name of a column that is not wanted.
HOW_TO_NAME = "name the columns with columns= or --columns, as in id,x,y,z or id,y,x,z"

_AXIS_NAMES = (
    ("x", "easting", "east", "e", "longitude", "lon", "long", "lng"),
    ("y", "northing", "north", "n", "latitude", "lat"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_UNIT = re.compile(r"(\([^()]*\)|\[[^\[\]]*\])$")


def with_axes(titles: Sequence[str]) -> list[str] | None:
    """The names with those of the coordinates as x, y and z, if all three are there."""
    plain = [_UNIT.sub("", title).strip().lower() for title in titles]
    names = [title or f"column{i + 1}" for i, title in enumerate(titles)]
    for spellings in _AXIS_NAMES:
        found = next((spelling for spelling in spellings if spelling in plain), None)
        if found is None:
            return None
        names[plain.index(found)] = spellings[0]
    return names


def repeated(names: Sequence[str]) -> str | None:
    """Says which name is there more than once, if any."""
    folded = [name.lower() if name in ("X", "Y", "Z") else name for name in names]
    name, times = Counter(folded).most_common(1)[0]
    return f"{times} columns are named {name!r}" if times > 1 else None


def checked_columns(given: str | Sequence[str]) -> tuple[str, ...]:
    titles = given.split(",") if isinstance(given, str) else list(given)
    if not all(isinstance(title, str) and title.isprintable() for title in titles):
        raise ValueError(f"columns must be names, got {given!r}")
    titles = [title.strip() for title in titles]
    if (names := with_axes(titles)) is None:
        raise ValueError(f"columns must name x, y and z, as in id,x,y,z, got {given!r}")
    if cause := repeated([name for name in names if name != SKIPPED]):
        raise ValueError(f"columns must differ, but {cause}")
    return tuple(titles)


def filled_up(titles: Sequence[str], width: int) -> list[str]:
    """Columns past the last title go by their numbers."""
    if len(titles) > width:
        raise ValueError(f"{len(titles)} columns are named, but the points have {width}")
    names = with_axes([*titles, *[""] * (width - len(titles))]) or []
    if cause := repeated([name for name in names if name != SKIPPED]):
        raise ValueError(cause)
    return names


def named_columns(names: Sequence[str], matrix: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {name: v for name, v in zip(names, matrix.T, strict=True) if name != SKIPPED}


def check_has_no_point_numbers(first: NDArray[Any], have_decimals: Sequence[bool]) -> None:
    """Surveyors number their points, and follow that by x, y, z or by y, x, z."""
    if len(first) < 2 or list(have_decimals[:3]) != [True] * 3 or not np.isfinite(first).all():
        return
    if not (first % 1).any() and (first[1:] > first[:-1]).all():
        raise ValueError(
            "the first column rises in whole numbers and three with decimals follow, so it may be "
            f"a point number and not x; {HOW_TO_NAME}, or x,y,z if it is x"
        )
