#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/interruption.h"
#include "core/option_names.h"
#include "core/text.h"
#include "nearfield/nearfield.h"
#include "python/gil.h"

namespace nearfield::python {

namespace nb = nanobind;

void bind_context(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_search(nb::module_& module);
void bind_features(nb::module_& module);
void bind_grouping(nb::module_& module);
void bind_conv(nb::module_& module);
void bind_indexing(nb::module_& module);
void bind_voxels(nb::module_& module);
void bind_ragged(nb::module_& module);
void bind_boxes(nb::module_& module);

/// As `parse_device`, and "xpu:N" for the SYCL device that is PyTorch's N-th.
Device device_named(std::string_view name);

/// The framework's own array, if a Python allocator made this tensor, and else an nf.Tensor.
nb::object to_python(Tensor tensor);

inline nb::object to_python(std::optional<Tensor> tensor) {
  return tensor ? to_python(std::move(*tensor)) : nb::none();
}

inline std::optional<TensorView> view_of(const Tensor* tensor) {
  if (tensor == nullptr) return {};
  return *tensor;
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

/// The value that a string option names. None stands for the choice without a name, if any.
template <class Value, class Choices = std::initializer_list<Spelling<Value>>>
Value choose(const char* op, const char* argument, nb::handle given, const Choices& choices) {
  std::string_view word;
  const bool is_word = nb::try_cast(given, word);
  for (const auto& [name, value] : choices) {
    if (name == nullptr ? given.is_none() : is_word && word == name) return value;
  }
  std::string names;
  for (const auto& [name, value] : choices) {
    names += text(names.empty() ? "" : ", ", name == nullptr ? "None" : text("'", name, "'"));
  }
  throw ValueError(
      text(op, ": ", argument, " must be one of ", names, ", got ", nb::repr(given).c_str()));
}

inline DType index_dtype_named(const char* op, nb::handle name) {
  return choose<DType>(op, "index_dtype", name, {{"int64", int64}, {"int32", int32}});
}

}  // namespace nearfield::python
