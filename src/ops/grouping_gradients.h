#pragma once

#include <optional>

#include "nearfield/context.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// The gradient of features of this shape, given that of the result: of `interpolate` with weights,
/// and else of `gather`. With `check_range` a bad index is an error, for a wait, and else counts as
/// -1. Allocates the result if `given` is null.
Tensor spread_rows(const Context& ctx, const TensorView& values, const TensorView& indices,
                   const std::optional<TensorView>& weights, const Shape& features_shape,
                   bool check_range, const TensorView* given = nullptr);

}  // namespace nearfield
