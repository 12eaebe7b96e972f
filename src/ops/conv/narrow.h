#pragma once

// Convolutions whose features and filters stay in one 16-bit type, where a back end has kernels for
// that. Each function returns false, and does nothing, if the call does not allow it.

#include "ops/conv/packed.h"

namespace nearfield {

bool convolve_narrow(const Context& ctx, const ConvCall& call, PackedConv& packed,
                     const Tensor& out);

/// Writes the gradients that are given: that of the features, of the filters, or both.
bool narrow_gradients(const Context& ctx, const ConvCall& call, PackedConv& packed,
                      const TensorView& out_gradient, const std::optional<Tensor>& of_features,
                      const std::optional<Tensor>& of_filters);

}  // namespace nearfield
