"""Attribute names: which spellings mean the same, and which ones a header can hold."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]

PLY_PREFIX = "scalar_"  # CloudCompare loads the PLY properties that have it as scalar fields.

PLY_NORMAL = ("nx", "ny", "nz")
PCL_NORMAL = ("normal_x", "normal_y", "normal_z")
PDAL_NORMAL = ("NormalX", "NormalY", "NormalZ")
RGB = ("red", "green", "blue")

LAS_FIELDS = (
    *("intensity", "return_number", "number_of_returns", "scan_direction_flag", "user_data"),
    *("edge_of_flight_line", "classification", "synthetic", "key_point", "withheld", "overlap"),
    *("scanner_channel", "scan_angle", "scan_angle_rank", "point_source_id", "gps_time", "nir"),
)
# By their letters alone, which covers laspy's, PDAL's and CloudCompare's ways to join words.
_STANDARD = {
    **{name.replace("_", ""): name for name in (*LAS_FIELDS, *RGB, *PLY_NORMAL, *PCL_NORMAL)},
    "scanchannel": "scanner_channel",
    "infrared": "nir",
    "nearinfrared": "nir",
    "flightlineedge": "edge_of_flight_line",
    "scandirection": "scan_direction_flag",
    "syntheticflag": "synthetic",
    "keypointflag": "key_point",
    "withheldflag": "withheld",
    "overlapflag": "overlap",
}


def key(name: str) -> str:
    """The same for names that differ in letter case, by PLY's prefix, or as a field's spellings."""
    folded = name.lower().removeprefix(PLY_PREFIX)
    return _STANDARD.get(re.sub(r"[ _.-]", "", folded), folded)


def is_standard(name: str) -> bool:
    """Whether it names a field of LAS, a colour's channel or a normal's component."""
    return key(name) in _STANDARD.values()


def find_name(names: Iterable[str], wanted: str) -> str | None:
    """That name, or else the first with its `key`."""
    sought = key(wanted)
    matches = [name for name in names if key(name) == sought]
    return wanted if wanted in matches else next(iter(matches), None)


def find_vector(
    columns: Columns, whole: Sequence[str], parts: Sequence[Sequence[str]]
) -> list[str]:
    """The name of one [N, 3] of numbers among `whole`, or three of [N] as in `parts`, or none."""
    numbers = {name: values for name, values in columns.items() if values.dtype.kind in "iuf"}
    wide = [name for name, values in numbers.items() if values.shape[1:] == (3,)]
    for spelling in whole:
        if name := find_name(wide, spelling):
            return [name]
    single = [name for name, values in numbers.items() if values.ndim == 1]
    for spellings in parts:
        names = [name for spelling in spellings if (name := find_name(single, spelling))]
        if len(names) == 3:
            return names
    return []


def as_word(name: str) -> str:
    """A name that is safe in any header: ASCII letters, digits and `_`, and not only that."""
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    return word if word.strip("_") else "unnamed"


class Namer:
    """Cuts names to length, and numbers those that are taken already in any letter case."""

    def __init__(self, taken: Iterable[str], longest: int = 200) -> None:
        self._used = {name.lower() for name in taken}
        self._longest = longest

    def __call__(self, wish: str) -> str:
        name, number = wish[: self._longest], 1
        while name.lower() in self._used:
            number += 1
            name = f"{wish[: self._longest - 1 - len(str(number))]}_{number}"
        self._used.add(name.lower())
        return name
