#pragma once

// `gather` and `interpolate` as parts of other ops, whose names their errors then carry. Both
// allocate the result if `out` is null.

#include "core/checker.h"
#include "nearfield/grouping.h"

namespace nearfield {

Tensor gather_rows(const Checker& check, const TensorView& features, const TensorView& indices,
                   const TensorView* out, const GatherOptions& options);

Tensor sum_rows(const Checker& check, const TensorView& features, const TensorView& indices,
                const TensorView& weights, const TensorView* out,
                const InterpolateOptions& options);

}  // namespace nearfield
