"""The scan angle, which LAS has in whole degrees up to point format 5, and in finer steps after."""

import numpy as np

from nearfield.io._names import Columns, find_name

DEGREES_A_STEP = 0.006


def find_angle_steps(columns: Columns) -> str | None:
    """Only laspy's own name stands for steps. PDAL and CloudCompare give degrees."""
    name = find_name(columns, "scan_angle")
    return name if name and name.endswith("scan_angle") else None


def find_angle_degrees(columns: Columns) -> str | None:
    if find_angle_steps(columns):
        return None
    return find_name(columns, "scan_angle") or find_name(columns, "scan_angle_rank")


def with_angle_steps(columns: Columns) -> Columns:
    name = find_angle_degrees(columns)
    if name is None or columns[name].dtype.kind not in "iuf":
        return columns
    others = {other: values for other, values in columns.items() if other != name}
    return others | {"scan_angle": np.rint(columns[name] / DEGREES_A_STEP)}
