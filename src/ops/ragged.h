#pragma once

#include <optional>

#include "core/checker.h"
#include "core/voxel_args.h"

namespace nearfield {

/// Refuses a dtype whose rows cannot be reduced.
void check_reducible(const Checker& check, const char* name, const TensorView& values);

/// Reduces `values`, [P, ...], into `out`, [R, ...] of their dtype. `sources` is for `max`.
void reduce_rows_into(const Context& ctx, const RaggedArgs& rows, const TensorView& values,
                      Reduction reduction, const Tensor& out,
                      const std::optional<Tensor>& sources = {});

}  // namespace nearfield
