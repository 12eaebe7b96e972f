"""The CRS of a LAS file, from its WKT or its GeoTIFF keys.

laspy only reads the keys that name an EPSG code. It misses degrees without one, a unit that
overrides the code's, and heights.
"""

import zlib
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import laspy
from laspy.vlrs.known import WktCoordinateSystemVlr

from nearfield.io._crs import DEGREES, UNKNOWN, height_wkt, parse_crs

_Keys: TypeAlias = dict[int, Any]

_USER = "LASF_Projection"
_WKT = 2112

# GeoTIFF's keys.
_MODEL, _GEOGRAPHIC, _DATUM = 1024, 2048, 2050
_PROJECTED, _PROJECTION, _METHOD, _UNIT, _UNIT_SIZE = 3072, 3074, 3075, 3076, 3077
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
_PARAMETER_KEYS = range(3078, 3097)
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL = 1, 2

# WKT's names for the projections that surveys spell out, and the keys for each parameter.
_FALSE_ORIGIN = {"false_easting": (3082, 3086), "false_northing": (3083, 3087)}
_LATITUDE, _LONGITUDE = (3081, 3085, 3089), (3080, 3084, 3088)
_ORIGIN = {"latitude_of_origin": _LATITUDE, "central_meridian": _LONGITUDE, **_FALSE_ORIGIN}
_CENTER = {"latitude_of_center": _LATITUDE, "longitude_of_center": _LONGITUDE, **_FALSE_ORIGIN}
_PARALLELS = {"standard_parallel_1": (3078,), "standard_parallel_2": (3079,)}
_SCALE = {"scale_factor": (3092, 3093)}
_METHODS = {
    1: ("Transverse_Mercator", _ORIGIN | _SCALE),
    8: ("Lambert_Conformal_Conic_2SP", _ORIGIN | _PARALLELS),
    9: ("Lambert_Conformal_Conic_1SP", _ORIGIN | _SCALE),
    11: ("Albers_Conic_Equal_Area", _CENTER | _PARALLELS),
}


def crs_of(header: laspy.LasHeader) -> Any:
    """None if the header names none."""
    records = [r for r in [*header.vlrs, *(header.evlrs or ())] if r.user_id == _USER]
    texts = (r.record_data_bytes().decode("latin-1") for r in records if r.record_id == _WKT)
    wkt = next((text for text in texts if "[" in text), "").encode("latin-1").rstrip(b"\0")
    doubles = [d.value for r in records for d in getattr(r, "doubles", ())]
    keys = tuple(
        (key.id, doubles[key.value_offset] if key.tiff_tag_location else key.value_offset)
        for record in records
        for key in getattr(record, "geo_keys", ())
        if key.tiff_tag_location == 0
        or (key.tiff_tag_location == 34736 and key.value_offset < len(doubles))
    )
    if not wkt and not keys:
        return None
    return _crs(wkt.decode(errors="replace"), keys, bool(header.global_encoding.wkt))


def set_crs(header: laspy.LasHeader, crs: Any) -> None:
    """For LAS 1.4, whose specification asks for the first version of WKT."""
    import pyproj

    for records in filter(None, (header.vlrs, header.evlrs)):
        records[:] = [r for r in records if r.user_id != _USER and r.record_id != _WKT]
    text = crs.to_wkt()
    with suppress(pyproj.exceptions.CRSError):
        text = crs.to_wkt("WKT1_GDAL")
    header.vlrs.append(WktCoordinateSystemVlr(text))
    header.global_encoding.wkt = True


@lru_cache(64)
def _crs(wkt: str, entries: tuple[tuple[int, Any], ...], prefers_wkt: bool) -> Any:
    keys = dict(entries)
    has_code = _code(keys, _PROJECTED) or keys.get(_MODEL) == _GEOGRAPHIC_MODEL
    if wkt and (prefers_wkt or not has_code):
        with suppress(ValueError):
            return parse_crs(wkt)
    parts = [part for part in (_plane(keys), _height(keys)) if part is not None]
    if len(parts) == 2 and len(parts[0].axis_info) == 2:
        return parse_crs(f'COMPOUNDCRS["{UNKNOWN}",{parts[0].to_wkt()},{parts[1].to_wkt()}]')
    if parts or not wkt:
        return next(iter(parts), None)
    with suppress(ValueError):
        return parse_crs(wkt)
    return (
        parse_crs(DEGREES)
        if wkt.lstrip().startswith("GEOGC")
        else _opaque(wkt, f'UNIT["{UNKNOWN}",1]')
    )


def _code(keys: _Keys, key: int) -> int | None:
    value = keys.get(key)
    return value if isinstance(value, int) and 1024 <= value <= 32766 else None


def _registered(keys: _Keys, key: int) -> Any:
    with suppress(ValueError):
        return (code := _code(keys, key)) and parse_crs(f"EPSG:{code}")
    return None


def _unit(keys: _Keys, key: int) -> tuple[str, float] | None:
    import pyproj

    if code := _code(keys, key):
        units = pyproj.get_units_map("EPSG", "linear").values()
        return next(((u.name, u.conv_factor) for u in units if u.code == str(code)), None)
    size = keys.get(_UNIT_SIZE, 0) if key == _UNIT else 0
    return (f"{size:g} metres", size) if 1e-9 < size < 1e9 else None


def _plane(keys: _Keys) -> Any:
    unit = _unit(keys, _UNIT)
    if crs := _registered(keys, _PROJECTED):
        return _in_unit(crs, unit) if crs.is_projected else crs
    is_projected = keys.get(_MODEL) == _PROJECTED_MODEL or (
        keys.get(_MODEL) != _GEOGRAPHIC_MODEL and (_PROJECTED in keys or _METHOD in keys)
    )
    if not is_projected and (crs := _registered(keys, _GEOGRAPHIC)):
        return crs
    if keys.get(_MODEL) == _GEOGRAPHIC_MODEL:
        return parse_crs(DEGREES)
    return _spelled_out(keys, unit)


def _spelled_out(keys: _Keys, unit: tuple[str, float] | None) -> Any:
    """A projection that has no code as a whole."""
    import pyproj

    unit_wkt = 'UNIT["{}",{!r}]'.format(*(unit or (UNKNOWN, 1)))
    with suppress(ValueError, pyproj.exceptions.CRSError):
        base = _registered(keys, _GEOGRAPHIC)
        if not base and (datum := _code(keys, _DATUM)):
            base = pyproj.crs.GeographicCRS(datum=f"urn:ogc:def:datum:EPSG::{datum}")
        if base and (code := _code(keys, _PROJECTION)):
            conversion = f"urn:ogc:def:coordinateOperation:EPSG::{code}"
            crs = pyproj.crs.ProjectedCRS(
                conversion, f"{base.name}, projection {code}", geodetic_crs=base
            )
            return _in_unit(parse_crs(crs.to_wkt()), unit)
        if base and unit and keys.get(_METHOD) in _METHODS:
            method, places = _METHODS[keys[_METHOD]]
            parameters = "".join(
                f'PARAMETER["{name}",{keys[found[0]]!r}],'
                for name, options in places.items()
                if (found := [key for key in options if key in keys])
            )
            return parse_crs(
                f'PROJCS["{method}",{base.to_wkt("WKT1_GDAL")},PROJECTION["{method}"],'
                f"{parameters}{unit_wkt}]"
            )
    defining = [(k, keys[k]) for k in (_PROJECTION, _METHOD, *_PARAMETER_KEYS) if k in keys]
    if code := _code(keys, _PROJECTED):
        defining.append((_PROJECTED, code))
    if any(value != 32767 for _, value in defining):
        return _opaque(repr(defining), unit_wkt)
    return unit and parse_crs(f'LOCAL_CS["{UNKNOWN}",{unit_wkt}]')


def _height(keys: _Keys) -> Any:
    unit = _unit(keys, _VERTICAL_UNIT)
    if (crs := _registered(keys, _VERTICAL)) and crs.is_vertical:
        return _in_unit(crs, unit)
    return unit and parse_crs(height_wkt(*unit))


def _in_unit(crs: Any, unit: tuple[str, float] | None) -> Any:
    """American surveys often pair a code that is in metres with a key that says feet."""
    if unit is None or abs(crs.axis_info[0].unit_conversion_factor / unit[1] - 1) < 1e-9:
        return crs
    definition = crs.to_json_dict()
    definition.pop("id", None)
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit[0], "conversion_factor": unit[1]}
    return parse_crs(type(crs)(definition).to_wkt())


def _opaque(definition: str, unit_wkt: str) -> Any:
    """For a definition that pyproj cannot follow. It is the same only as itself."""
    return parse_crs(f'LOCAL_CS["custom CRS {zlib.crc32(definition.encode()):08x}",{unit_wkt}]')
