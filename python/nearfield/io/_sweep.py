"""The `.bin` sweeps of KITTI and nuScenes: rows of little-endian float32, without a header."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearfield.io import _table
from nearfield.io._cloud import Contents, Reading
from nearfield.io._columns import filled_up, named_columns

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")
_SAMPLE_VALUES = 20_000  # Whole rows of either kind.


def read(file: BinaryIO, reading: Reading) -> Contents:
    size = _table.bytes_left(file)
    titles = reading.columns or _layout(file, size)
    names, row = filled_up(titles, len(titles)), np.dtype(("<f4", len(titles)))
    if size % row.itemsize:
        raise ValueError(
            f"its {size:,} bytes are not whole rows of {len(titles)} float32 values: it is cut "
            "short, or has other columns"
        )
    parts = _table.binary_records(file, row, size // row.itemsize, reading.size)
    return Contents(_table.to_cloud(named_columns(names, part)) for part in parts)


def _layout(file: BinaryIO, size: int) -> Sequence[str]:
    """The one whose values the file has. The size alone would leave one file in five open."""
    values = np.frombuffer(file.read(min(size // 4, _SAMPLE_VALUES) * 4), "<f4")
    file.seek(0)
    kitti, nuscenes = (values[: len(values) // n * n].reshape(-1, n) for n in (4, 5))
    is_kitti = _is_within(kitti[:, 3], 1)
    is_nuscenes = _is_within(nuscenes[:, 3:], 255) and not (nuscenes[:, 4] % 1).any()
    if is_kitti and is_nuscenes:
        is_kitti, is_nuscenes = size % 16 == 0, size % 20 == 0
    if is_kitti != is_nuscenes:
        return _KITTI if is_kitti else _NUSCENES
    raise ValueError(
        f"it could be {'either' if is_kitti else 'neither'} of KITTI's and nuScenes' sweeps; say "
        f"what its columns are with columns= or --columns: {','.join(_KITTI)} for KITTI, or "
        f"{','.join(_NUSCENES)} for nuScenes"
    )


def _is_within(values: NDArray[Any], highest: float) -> bool:
    return bool(values.size and ((values >= 0) & (values <= highest)).all())
