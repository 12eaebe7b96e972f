"""Reads the files of golden values."""

import numpy as np


def cases(shared, op):
    """Each case's arrays and options by name."""
    found = {}
    for key, value in np.load(shared / "golden" / f"{op}.npz").items():
        case, _, name = key.partition("/")
        found.setdefault(case, {})[name] = value if value.ndim else value.item()
    assert found
    return list(found.values())
