#pragma once

// Ragged arrays: `values`, [P, ...], of which row i is [splits[i], splits[i + 1]). The R + 1 splits
// rise from 0 to at most P. In the `_into` forms, `out` is row-major and shares no memory with the
// inputs.

#include <cstdint>
#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield {

struct RaggedSumOptions {
  /// Check the splits, and that sums of integers fit their dtype, for a wait each on a GPU. If
  /// false, splits are clamped to the values, and integers wrap around.
  bool check = true;
};

/// [R, ...]: the sum of each row, or zero. Values are floating-point, int32 or int64, and keep
/// their dtype. Sums have the same bits on every device; 16-bit values are summed in float32.
/// Reals are added with compensation, so the error does not grow with the length of a row.
NF_API Tensor ragged_sum(const Context& ctx, const TensorView& values, const TensorView& splits,
                         const RaggedSumOptions& options = {});

NF_API void ragged_sum_into(const Context& ctx, const TensorView& values, const TensorView& splits,
                            const TensorView& out, const RaggedSumOptions& options = {});

struct RaggedToDenseOptions {
  /// As for `gather`.
  std::optional<TensorView> fill{};
  bool check = true;  ///< As for `ragged_sum`.
};

/// [R, width, ...], in any dtype: long rows lose their ends, and short ones are filled.
NF_API Tensor ragged_to_dense(const Context& ctx, const TensorView& values,
                              const TensorView& splits, int64_t width,
                              const RaggedToDenseOptions& options = {});

NF_API void ragged_to_dense_into(const Context& ctx, const TensorView& values,
                                 const TensorView& splits, int64_t width, const TensorView& out,
                                 const RaggedToDenseOptions& options = {});

}  // namespace nearfield
