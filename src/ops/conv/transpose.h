#pragma once

#include "core/checker.h"
#include "core/conv_passes.h"

namespace nearfield {

/// For a row-major list whose rows are divided evenly among the clouds, as are `num_points`. The
/// new indices and the order have the dtype `index_dtype`. A float32 `cargo`, one for each pair,
/// takes the place of the order.
TransposedList transpose_list(const Checker& check, const TensorView& indices,
                              const TensorView& splits, int64_t num_points, int64_t num_clouds,
                              DType index_dtype, const std::optional<Tensor>& cargo = {});

}  // namespace nearfield
