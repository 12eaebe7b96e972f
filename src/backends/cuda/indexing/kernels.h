#pragma once

#include "core/op_table.h"

namespace nearfield::gpu {

Tensor tuned_nonzero(const Context& ctx, const TensorView& x, const NonzeroOutputs* fixed);

bool tuned_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                    bool check);

bool tuned_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                    bool check);

}  // namespace nearfield::gpu
