#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::xpu {

/// Fastest first.
std::vector<KernelSet> kernel_sets();

/// Tuned entries hand it the cases that they do not cover.
const OpTable& portable_table();
ConvPasses portable_conv_table();
VoxelConvOps portable_voxel_conv_table();
SegmentOps segment_table();

void tuned_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out);

void tuned_filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out);

void tuned_ball_query(const Context& ctx, const SelectArgs& args);

Tensor tuned_nonzero(const Context& ctx, const TensorView& x, const NonzeroOutputs* fixed);

bool tuned_get_rows(const Context& ctx, const Selection& selection, const TensorView& out,
                    bool check);

bool tuned_set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
                    bool check);

}  // namespace nearfield::xpu
