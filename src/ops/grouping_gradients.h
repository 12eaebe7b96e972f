#pragma once

// What the Python package builds the derivatives of `gather` and `interpolate` from. Indices that
// are out of range count as -1.

#include <optional>

#include "nearfield/context.h"
#include "nearfield/export.h"
#include "nearfield/tensor.h"

namespace nearfield::detail {

/// The gradient of features of this shape, given that of the result: of `interpolate` with weights,
/// and else of `gather`. With `check_range`, a bad index is an error, for a wait.
NF_API Tensor spread_rows(const Context& ctx, const TensorView& values, const TensorView& indices,
                          const std::optional<TensorView>& weights, const Shape& features_shape,
                          bool check_range);

/// The gradient of the weights of `interpolate`, given that of its result.
NF_API Tensor dot_rows(const Context& ctx, const TensorView& features, const TensorView& indices,
                       const TensorView& values);

}  // namespace nearfield::detail
