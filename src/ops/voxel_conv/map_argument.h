#pragma once

// A kernel map as an argument of an op.

#include "core/checker.h"
#include "nearfield/kernel_map.h"
#include "registry/describe.h"

namespace nearfield {

/// Bindings pass a map as its data and its sizes.
struct MapArgument : KernelMapSizes {
  Tensor kernel_map;

  [[nodiscard]] KernelMap map() const { return {kernel_map, *this}; }
};

template <class Call>
registry::Members<Call> map_members() {
  return {NF_ARG(kernel_map), NF_ARG(num_inputs), NF_ARG(num_outputs), NF_ARG(num_cells),
          NF_ARG(form, .choices = {{"submanifold", MapForm::submanifold},
                                   {"generated", MapForm::generated},
                                   {"inverse", MapForm::inverse}})};
}

struct MapDims {
  Dim inputs, outputs, cells;
};

inline MapDims check_map(const Checker& check, const KernelMap& map) {
  check.device("kernel_map", map.data());
  return {.inputs = {.name = "num_inputs", .length = map.num_inputs(), .source = "kernel_map"},
          .outputs = {.name = "num_outputs", .length = map.num_outputs(), .source = "kernel_map"},
          .cells = {.name = "num_cells", .length = map.num_cells(), .source = "kernel_map"}};
}

inline void require_backward(const Checker& check, const KernelMap& map) {
  if (map.forward_only()) check.fail("kernel_map must not be forward_only");
}

}  // namespace nearfield
