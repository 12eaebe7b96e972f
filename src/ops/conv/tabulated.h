#pragma once

// Sparse convolutions on the kernels of voxel_conv. Each function returns false if the call or its
// list does not allow that. It may have written a part of the result by then.

#include "ops/conv/packed.h"

namespace nearfield {

bool convolve_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                       const TensorView& out);

bool features_gradient_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                                const TensorView& out_gradient, const TensorView& out);

bool filter_gradient_on_table(const Context& ctx, const ConvCall& call, PackedConv& packed,
                              const TensorView& out_gradient, const TensorView& out);

}  // namespace nearfield
