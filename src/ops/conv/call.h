#pragma once

// The arguments of any of the four convolutions, as the caller gave them, and their checks.

#include "core/checker.h"
#include "nearfield/conv.h"
#include "ops/outputs.h"

namespace nearfield {

struct ConvCall {
  bool transposed = false;
  const TensorView* features = nullptr;
  const TensorView* filters = nullptr;
  const Neighbors* neighbors = nullptr;
  const TensorView* points = nullptr;        ///< Null in a sparse convolution.
  const TensorView* out_points = nullptr;    ///< Likewise.
  const TensorView* kernel_index = nullptr;  ///< Null in a continuous one.
  ContinuousConvOptions options;
  bool may_wait = false;

  static ConvCall continuous(bool transposed, const TensorView& features, const TensorView& filters,
                             const TensorView& points, const TensorView& out_points,
                             const Neighbors& neighbors, const ContinuousConvOptions& options);

  static ConvCall sparse(bool transposed, const TensorView& features, const TensorView& filters,
                         const Neighbors& neighbors, const TensorView& kernel_index,
                         const SparseConvOptions& options);

  /// The op's name in messages.
  [[nodiscard]] const char* name() const;

  /// Checks devices, shapes and dtypes. Returns the shape of the result.
  [[nodiscard]] Shape check_arguments(const Checker& check) const;

  /// For the caller's buffers, which must not overlap the inputs.
  [[nodiscard]] OutputChecks output_checks(const Checker& check,
                                           const TensorView* out_gradient = nullptr) const;
};

}  // namespace nearfield
