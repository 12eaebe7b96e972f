#pragma once

#include "bindings/python/bindings.h"

namespace nearfield::python {

/// An ndarray on the memory of a CPU tensor, which it keeps alive.
nb::object share_with_numpy(const Tensor& tensor);

/// That of a plain ndarray of numbers that DLPack could describe, and else nothing.
std::optional<TensorView> view_of_numpy(nb::handle object);

}  // namespace nearfield::python
