#pragma once

// The kernels with `wgmma`.

#include "backends/gpu/voxel_conv/problems.h"

namespace nearfield::gpu {

/// Packs the filter too. It needs `whole_units`, and takes no `Factors::float32`.
void convolve_by_warpgroups(Executor& exec, Factors factors, const TensorView& filters,
                            ConvProblem);

/// Only takes 16-bit factors.
void filter_gradient_by_warpgroups(Executor& exec, Factors factors, GradientProblem,
                                   const TensorView& out);

}  // namespace nearfield::gpu
