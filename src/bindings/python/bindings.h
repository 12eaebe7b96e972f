#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "bindings/python/gil.h"
#include "core/interruption.h"
#include "core/text.h"
#include "nearfield/nearfield.h"

namespace nearfield::python {

namespace nb = nanobind;

void bind_context(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_ops(nb::module_& module);

/// As `parse_device`, and "xpu:N" for the SYCL device that is PyTorch's N-th.
Device device_named(std::string_view name);

/// The framework's own array, if a Python allocator made this tensor, and else an nf.Tensor.
nb::object to_python(Tensor tensor);

inline nb::object to_python(std::optional<Tensor> tensor) {
  return tensor ? to_python(std::move(*tensor)) : nb::none();
}

/// Runs Python's signal handlers, and throws what they raise.
void handle_signals(const void* /*unused*/);

/// Runs an op while other Python threads go on. Ctrl-C ends it.
template <class Work>
auto without_gil(Work work) {
  const InterruptionScope scope(handle_signals);
  const ReleasedGil released;
  return work();
}

}  // namespace nearfield::python
