"""The header that a cloud is written under: the one that it came with, or a new one."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

import laspy
import numpy as np
from laspy.vlrs.vlrlist import VLRList
from numpy.typing import NDArray

from nearfield._runtime import _core
from nearfield.io._description import Description, Role
from nearfield.io._las._crs import crs_of, set_crs
from nearfield.io._las._records import describes_layout
from nearfield.io._names import RGB, find_name

MAX_STEPS = 2**31 - 1

_OLDEST_VERSION = laspy.header.Version(1, 2)  # That laspy writes.
_MODERN_VERSION = laspy.header.Version(1, 4)
_WITH_COLOR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # By point format.
_COARSEST_STEP = 0.01
_SAMPLE = 1000


def header_for(cloud: Description, names: Collection[str]) -> laspy.LasHeader:
    """Its point format has a place for colours if those are among the `names`."""
    has_color = all(find_name(names, name) for name in RGB)
    if cloud.las_header is None:
        header = _new_header(cloud, _point_format_for(names))
    else:
        header = _own_header(cloud)
        is_new = not any(find_name(header.point_format.dimension_names, name) for name in RGB)
        if has_color and is_new:
            layout = laspy.PointFormat(_WITH_COLOR[header.point_format.id])
            layout.dimensions.extend(header.point_format.extra_dimensions)
            header.point_format = layout
        _check_reach(cloud, header)
    if cloud.crs is not None and cloud.crs != crs_of(header):
        modernise(header)
        set_crs(header, cloud.crs)
    header.generating_software = f"nearfield {_core.version}"
    return header


def header_for_several(cloud: Description, headers: list[laspy.LasHeader]) -> Any:
    """For the points of several files, some with these headers. None asks for a new one."""
    flags = [header.global_encoding for header in headers]
    if any(f.waveform_data_packets_internal or f.waveform_data_packets_external for f in flags):
        raise ValueError("files with waveforms cannot be joined, since points refer to their own")
    timed = [h for h in headers if "gps_time" in h.point_format.dimension_names]
    if len({header.global_encoding.gps_time_type for header in timed}) > 1:
        raise ValueError(
            "some inputs have GPS week time and some adjusted standard GPS time; convert them to "
            "one kind, for example with PDAL's filters.gpstimeconvert"
        )
    if not cloud.is_native and not timed:
        return None
    if cloud.is_native:
        header = deepcopy(headers[0])
        if len({(*other.scales, *other.offsets) for other in headers}) > 1:
            _fit_grid(header, cloud)
        return header
    names = [name for f in cloud.fields for name in (RGB if f.role is Role.COLOR else [f.name])]
    header = _new_header(cloud, _point_format_for(names))
    header.global_encoding.gps_time_type = timed[0].global_encoding.gps_time_type
    return header


def modernise(header: laspy.LasHeader) -> None:
    """Before LAS 1.4, readers skip the descriptions of extra dimensions."""
    if header.version < _MODERN_VERSION:
        header.version = _MODERN_VERSION
        # In older versions, a WKT is the CRS if there are no GeoTIFF keys. Now a flag says so.
        wkt, keys = map(header.vlrs.get, ("WktCoordinateSystemVlr", "GeoKeyDirectoryVlr"))
        header.global_encoding.wkt = bool(wkt and not keys)


def _own_header(cloud: Description) -> laspy.LasHeader:
    header = deepcopy(cloud.las_header)
    header.vlrs[:] = [
        vlr for vlr in header.vlrs if not describes_layout(vlr.user_id, vlr.record_id)
    ]
    header.evlrs = VLRList(
        [vlr for vlr in header.evlrs or () if not describes_layout(vlr.user_id, vlr.record_id)]
    )
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        # laspy counts padding as keys, and GeoTIFF's library then refuses the whole CRS.
        directory.geo_keys = [key for key in directory.geo_keys if key.id]
        directory.geo_keys_header.number_of_keys = len(directory.geo_keys)
    header.global_encoding.waveform_data_packets_internal = cloud.details.notes is not None
    header.start_of_waveform_data_packet_record = 0
    try:
        header.version = max(header.version, _OLDEST_VERSION)
    except laspy.LaspyException as error:
        raise ValueError(
            f"the input's LAS {header.version} cannot be written: {error!r}"
        ) from error
    return header


def _check_reach(cloud: Description, header: laspy.LasHeader) -> None:
    if len(cloud.points) == 0:
        return
    corners = np.array([(axis.min(), axis.max()) for axis in cloud.points.T], np.float64).T
    steps = np.rint((corners + cloud.origin - header.offsets) / header.scales)
    if not -MAX_STEPS - 1 <= steps.min() <= steps.max() <= MAX_STEPS:
        raise ValueError(
            f"the points lie beyond the reach of the header's scales {header.scales.tolist()} "
            f"and offsets {header.offsets.tolist()}"
        )


def _point_format_for(names: Collection[str]) -> int:
    if find_name(names, "nir") is not None:
        return 8
    return 7 if all(find_name(names, name) for name in RGB) else 6


def _new_header(cloud: Description, point_format: int) -> laspy.LasHeader:
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.global_encoding.wkt = True  # These point formats require it, with or without a CRS.
    _fit_grid(header, cloud)
    return header


def _fit_grid(header: laspy.LasHeader, cloud: Description) -> None:
    for axis in range(3 if len(cloud.points) else 0):
        header.scales[axis], header.offsets[axis] = _grid(cloud.points[:, axis], cloud.origin[axis])


def _grid(values: NDArray[np.floating[Any]], origin: float) -> tuple[float, float]:
    """The coarsest power of ten that keeps the values, or the finest that spans them; an offset."""
    low, high = float(values.min()), float(values.max())
    offset = float(np.rint(low / 2 + high / 2 + origin))
    widest = max(abs(low + (origin - offset)), abs(high + (origin - offset)))

    def keeps(scale: float, part: NDArray[np.floating[Any]]) -> bool:
        shifted = part.astype(np.float64) + (origin - offset)
        # What the values lost already, to their own type and to being read from decimal digits.
        noise = np.spacing(abs(part)) / 2 + 2 * np.spacing(abs(shifted) + abs(offset))
        return bool((abs(np.rint(shifted / scale) * scale - shifted) <= noise).all())

    scale = float(10.0 ** np.ceil(np.log10(max(widest / MAX_STEPS, _COARSEST_STEP))))
    if scale > 2 * _COARSEST_STEP and not keeps(scale, values):
        raise ValueError(
            f"the points span {high - low:g}, which LAS can only store in steps of {scale:g}; "
            ".ply keeps their digits"
        )
    for finer in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
        if widest / finer > MAX_STEPS or (keeps(scale, values[:_SAMPLE]) and keeps(scale, values)):
            break
        scale = finer
    return scale, offset
