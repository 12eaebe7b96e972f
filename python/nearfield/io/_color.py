"""Colours, from any way that files hold them to [N, 3] of uint8 or uint16, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearfield.io._names import RGB, Columns, find_name, find_vector, key

_WHOLE = ("rgb", "color", "colors", "colour", "colours")
_PARTS = (RGB, tuple(f"diffuse_{name}" for name in RGB), ("r", "g", "b"), ("rf", "gf", "bf"))


def color_names(columns: Columns) -> list[str]:
    """The columns that are named as a colour is, if any."""
    if names := find_vector(columns, _WHOLE, _PARTS):
        return names
    words = [name for name, v in columns.items() if v.ndim == 1 and v.dtype.kind in "iuf"]
    packed = find_name(words, "rgb") or find_name(words, "rgba")
    return [packed] if packed and columns[packed].itemsize >= 4 else []


def brightest(columns: Columns) -> float:
    """The largest value of any channel. A packed colour needs none, since it has 8 bits."""
    parts = [columns[name] for name in find_vector(columns, _WHOLE, _PARTS)]
    return max((float(np.fmax.reduce(part, None, initial=0)) for part in parts), default=0)


def decode(
    columns: Columns, names: list[str], in_file: float | Callable[[], float]
) -> tuple[NDArray[Any], NDArray[np.uint8] | None] | None:
    """The colours and a packed one's alpha, or None if the values cannot be colours.

    No format says how deep its colours are, so the largest value does: up to 1 in reals, up to 255,
    or up to 65,535. `in_file` is that of the file which the columns are a part of.
    """
    parts = [columns[name] for name in names]
    if len(parts) == 1 and parts[0].ndim == 1:
        return _unpacked(parts[0], has_alpha=key(names[0]) == "rgba")
    values = parts[0] if len(parts) == 1 else np.stack(parts).T
    if values.dtype == np.uint8:
        return values, None
    peak = float(values.max(initial=0))
    if not (values.min(initial=0) >= 0 and peak <= 65535):
        return None
    if peak <= 255:
        peak = max(peak, in_file() if callable(in_file) else in_file)
    if values.dtype.kind == "f":
        values = np.rint(values * 255 if peak <= 1 else values)
    return values.astype(np.uint8 if peak <= 255 else np.uint16), None


def in_8_bits(colors: NDArray[Any]) -> NDArray[np.uint8]:
    """The high byte, which undoes both ways to widen a colour: times 256, and times 257."""
    return colors if colors.dtype == np.uint8 else (colors >> 8).astype(np.uint8)


def in_16_bits(colors: NDArray[Any]) -> NDArray[np.uint16]:
    return colors if colors.dtype == np.uint16 else colors.astype(np.uint16) * np.uint16(257)


def channels(colors: NDArray[Any]) -> Columns:
    return dict(zip(RGB, colors.T, strict=True))


def packed(colors: NDArray[Any]) -> NDArray[np.float32]:
    """As PCL has it: the bits 0x00RRGGBB in the place of a float's."""
    red, green, blue = in_8_bits(colors).T
    bits = red.astype(np.uint32)
    for channel in (green, blue):
        bits <<= 8
        bits |= channel
    return np.asarray(bits.view(np.float32))


def _unpacked(
    values: NDArray[Any], *, has_alpha: bool
) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None] | None:
    if values.itemsize == 8:  # From text, which has either the integer or the float's digits.
        if not (abs(values) <= np.finfo(np.float32).max).all():
            return None
        is_whole = (abs(values) < 2**32).all() and not (values % 1).any()
        values = values.astype(np.int64).astype(np.uint32) if is_whole else values.astype("f4")
    quads = values.view(np.uint32).astype("<u4", order="C").view(np.uint8).reshape(-1, 4)
    # PCL leaves the byte at zero where there is no alpha, and that does not mean invisible.
    return quads[:, 2::-1], quads[:, 3] if has_alpha and quads[:, 3].any() else None
