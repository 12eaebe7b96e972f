"""The C++ library that comes with this package."""

import os

from nearfield._runtime import _core


def cmake_dir() -> str:
    """The folder to give CMake as `nearfield_DIR`, for `find_package(nearfield)`."""
    # Not beside this file: an editable install leaves the Python sources where they are.
    return os.path.join(os.path.dirname(_core.__file__), "lib", "cmake", "nearfield")
