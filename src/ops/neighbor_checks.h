#pragma once

#include "core/checker.h"
#include "nearfield/neighbors.h"

namespace nearfield {

/// Checks the devices, shapes and dtypes of a neighbour list, not its values.
void check_neighbor_list(const Checker& check, const TensorView& indices, const TensorView& splits,
                         Dim& num_pairs);

/// For the ops that would ignore them.
inline void check_without_shifts(const Checker& check, const Neighbors& neighbors) {
  if (neighbors.shifts) check.fail("neighbors must come from a search without a box, got shifts");
}

}  // namespace nearfield
