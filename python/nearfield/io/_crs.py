"""Coordinate reference systems and their units, through pyproj."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from nearfield.io._cloud import PointCloud
from nearfield.io._formats import needing_extra

UNKNOWN = "unknown"  # As the name of a CRS, a datum or a unit.
DEGREES = "+proj=longlat +ellps=GRS80 +type=crs"  # For angles on an unknown datum.

_COMMENT = "nearfield_crs "
_COMMENT_LENGTH = 200  # Open3D's parsers have buffers of a fixed size for a line.


class Unit(NamedTuple):
    name: str
    metres: float | None  # None for an angle.


_DEGREE = Unit("degree", None)
_UNIT_WORDS = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], Unit("metre", 1)),
    **dict.fromkeys(["ft", "foot", "feet"], Unit("foot", 0.3048)),
    **dict.fromkeys(["ftus", "usft"], Unit("US survey foot", 1200 / 3937)),
    **dict.fromkeys(["deg", "degree", "degrees", "°"], _DEGREE),
    "km": Unit("kilometre", 1000),
    "cm": Unit("centimetre", 0.01),
    "mm": Unit("millimetre", 0.001),
}


@dataclass(frozen=True)
class System:
    """What a file says about its coordinates. Any of it may be missing."""

    definition: str | None = None  # For `parse_crs`.
    name: str | None = None
    unit: Unit | None = None
    height_unit: Unit | None = None

    def __str__(self) -> str:
        unit = self.unit or self.height_unit
        return " ".join(filter(None, [self.name, unit and f"in units of {unit.name}"]))


@lru_cache(64)
def parse_crs(text: str) -> Any:
    with needing_extra("a CRS"):
        import pyproj
    try:
        return pyproj.CRS(text)
    except pyproj.exceptions.CRSError as error:
        raise ValueError(f"{text[:60]!r} is not a CRS that pyproj knows") from error


def as_comments(crs: Any) -> list[str]:
    """For the formats that have no place for a CRS but their comments."""
    text = "" if crs is None else quote(crs.srs, safe=':+=,[]"()/')
    starts = range(0, len(text), _COMMENT_LENGTH)
    return [_COMMENT + text[start : start + _COMMENT_LENGTH] for start in starts]


def from_comments(lines: Sequence[str], marker: str) -> tuple[Any, tuple[str, ...]]:
    """The CRS in a header's comments, which start with `marker`, and the other lines."""
    start = f"{marker} {_COMMENT}"
    text = "".join(line.removeprefix(start) for line in lines if line.startswith(start))
    others = tuple(line for line in lines if not line.startswith(start))
    return parse_crs(unquote(text)) if text else None, others


def unit_in(title: str) -> Unit | None:
    """Of a column such as "Easting (ft)" or "longitude"."""
    name, *rest = re.split(r"\s*[(\[]", title.lower().rstrip(")] "))
    if unit := _UNIT_WORDS.get(rest[-1] if rest else ""):
        return unit
    return _DEGREE if name in ("lon", "long", "lng", "longitude", "lat", "latitude") else None


def system_of(cloud: PointCloud) -> System:
    if cloud.crs is not None:
        return _system(cloud.crs.srs)
    x, y, z = map(unit_in, cloud.details.axes or "xyz")
    return System(unit=x or y, height_unit=z)


def crs_of_units(cloud: PointCloud) -> Any:
    """Its CRS, or else one that names just the units in its table's header, if it has any."""
    system = system_of(cloud)
    unit = system.unit or system.height_unit
    if cloud.crs is not None or unit is None:
        return cloud.crs
    if unit.metres is None:
        return parse_crs(DEGREES)
    plane = f'LOCAL_CS["{UNKNOWN}",UNIT["{unit.name}",{unit.metres!r}]]'
    if (up := system.height_unit) is None or up == unit or up.metres is None:
        return parse_crs(plane)
    return parse_crs(f'COMPD_CS["{UNKNOWN}",{plane},{height_wkt(up.name, up.metres)}]')


def height_wkt(unit: str, metres: float) -> str:
    return f'VERT_CS["{UNKNOWN}",VERT_DATUM["{UNKNOWN}",2005],UNIT["{unit}",{metres!r}]]'


def check_is_measurable(path: Path, system: System) -> None:
    """Distances need one unit of length on all three axes."""
    unit, height = system.unit, system.height_unit
    named = f" ({system.name})" if system.name else ""
    if unit and unit.metres is None:
        raise ValueError(
            f"{path}: x and y are angles in degrees{named}, so no distance can be measured; "
            "reproject the file to a CRS in metres or feet, for example with PDAL"
        )
    # The two kinds of feet differ by 2 parts in a million, which no neighbourhood can tell.
    if unit and height and not _is_same_unit(unit, height, 1e-5):
        raise ValueError(
            f"{path}: x and y are in units of {unit.name}, but z in units of {height.name}{named}, "
            "so no distance can be measured; convert the file to one unit, for example with PDAL"
        )


def common_system(files: Iterable[tuple[Path, System]]) -> System:
    """The one that the files share. What a file leaves unsaid agrees with anything."""
    distinct: dict[System, Path] = {}
    for path, system in files:
        if system in distinct:
            continue
        for other, earlier in distinct.items():
            if not _agree(other, system):
                raise ValueError(
                    f"{earlier} and {path} are in different coordinate systems: {other}, and "
                    f"{system}; reproject one of them, for example with PDAL"
                )
        distinct[system] = path
    return max(distinct, key=lambda s: (s.name is not None, s.unit is not None), default=System())


@lru_cache(64)
def _system(definition: str) -> System:
    crs = parse_crs(definition)
    plane, height = _parts(crs)
    axes = [axis for part in (plane, height) if part is not None for axis in part.axis_info]
    flat = None if plane is None else _DEGREE if plane.is_geographic else _unit_of(axes[0])
    up = _unit_of(axes[-1]) if height is not None or len(axes) > 2 else None
    names = [_name_of(part) for part in (plane, height) if part is not None]
    return System(definition, " + ".join(filter(None, names)) or None, flat, up)


def _unit_of(axis: Any) -> Unit | None:
    return None if axis.unit_name == UNKNOWN else Unit(axis.unit_name, axis.unit_conversion_factor)


def _name_of(crs: Any) -> str | None:
    """With the code that it states. Looking for one that it matches can take seconds."""
    code = crs.to_json_dict().get("id")
    name = " ".join(crs.name.split())
    if code:
        return f"{name} ({code['authority']}:{code['code']})"
    return None if name == UNKNOWN else name


def _parts(crs: Any) -> tuple[Any, Any]:
    """The horizontal and the vertical CRS, without hints on how to transform them."""
    if crs.is_bound:
        return _parts(crs.source_crs)
    if crs.is_compound:
        return _parts(crs.sub_crs_list[0])[0], _parts(crs.sub_crs_list[-1])[1]
    return (None, crs) if crs.is_vertical else (crs, None)


def _is_same_unit(a: Unit, b: Unit, tolerance: float) -> bool:
    return math.isclose(a.metres or 0, b.metres or 0, rel_tol=tolerance)


def _agree(a: System, b: System) -> bool:
    # Far from the origin, the two kinds of feet are metres apart. A table's "ft" may be either.
    tolerance = 1e-8 if a.definition and b.definition and a.unit and b.unit else 1e-5
    units = a.unit or a.height_unit, b.unit or b.height_unit
    if units[0] and units[1] and not _is_same_unit(units[0], units[1], tolerance):
        return False
    if a.definition is None or b.definition is None:
        return True
    planes, heights = zip(
        *(_parts(parse_crs(d)) for d in (a.definition, b.definition)), strict=True
    )
    if all(map(_is_known, heights)) and heights[0].datum != heights[1].datum:
        return False
    return not all(map(_is_known, planes)) or _is_same_plane(*planes)


def _is_known(crs: Any) -> bool:
    return crs is not None and (crs.is_projected or crs.name != UNKNOWN)


def _is_same_plane(a: Any, b: Any) -> bool:
    """LAS has x east and y north, in whichever order a definition lists the axes."""
    a, b = a.to_2d(), b.to_2d()
    if a.is_engineering or b.is_engineering:  # To PROJ, all with one unit are the same.
        return bool(a.name == b.name)
    if a.equals(b, ignore_axis_order=True):
        return True
    if not (a.is_projected and b.is_projected) or a.coordinate_operation != b.coordinate_operation:
        return False
    # A definition in PROJ's short form may give the ellipsoid alone.
    if any(crs.datum.name.lower().startswith(UNKNOWN) for crs in (a, b)):
        return bool(a.ellipsoid == b.ellipsoid)
    return bool(a.geodetic_crs.equals(b.geodetic_crs, ignore_axis_order=True))
