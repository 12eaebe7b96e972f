#pragma once

#include "core/checker.h"

namespace nearfield {

/// Checks the devices, shapes and dtypes of a neighbour list, not its values.
void check_neighbor_list(const Checker& check, const TensorView& indices, const TensorView& splits,
                         Dim& num_pairs);

}  // namespace nearfield
