#pragma once

#include "python/bindings.h"

namespace nearfield::python {

/// An ndarray on the memory of a CPU tensor, which it keeps alive.
nb::object share_with_numpy(const Tensor& tensor);

}  // namespace nearfield::python
