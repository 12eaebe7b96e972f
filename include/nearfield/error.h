#pragma once

#include <stdexcept>

#include "nearfield/export.h"

namespace nearfield {

/// Base of everything that nearfield throws. After bad input nothing has been written, and the
/// device stays usable.
struct NF_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An argument has a wrong shape, device or value.
struct NF_API ValueError : Error {
  using Error::Error;
};

/// An argument has a wrong dtype.
struct NF_API TypeError : Error {
  using Error::Error;
};

/// An index is out of range.
struct NF_API IndexError : Error {
  using Error::Error;
};

/// A result or its scratch space does not fit in memory.
struct NF_API MemoryError : Error {
  using Error::Error;
};

/// A device is missing, its plugin does not load, or its runtime reported a failure.
struct NF_API DeviceError : Error {
  using Error::Error;
};

}  // namespace nearfield
