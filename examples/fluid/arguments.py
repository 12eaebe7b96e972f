"""Types of the arguments that both scripts take."""

import argparse
import zipfile
from typing import Any

import numpy as np

_CONVS = ["conv0_obstacle", "conv0_fluid", "conv1", "conv2", "conv3"]
_DENSE = ["dense0_fluid", "dense1", "dense2", "dense3"]
_KEYS = ["gravity", *(f"{name}.bias" for name in _CONVS + _DENSE)]
_KEYS += [f"{name}.kernel" for name in _CONVS] + [f"{name}.weight" for name in _DENSE]


def read_weights(path: str) -> dict[str, Any]:
    try:
        with np.load(path) as file:
            return {key: file[key] for key in _KEYS}
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        message = f"{path} is no .npz file of the fluid network's weights: {error}"
        raise argparse.ArgumentTypeError(message) from None


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)
