#pragma once

#include <vector>

#include "core/backend.h"

namespace nearfield::gpu {

/// The kernel sets that a device can run, fastest first.
std::vector<KernelSet> supported_kernel_sets(int device);

/// Tuned entries hand it the cases that they do not cover.
const OpTable& portable_table();
ConvPasses portable_conv_table();
VoxelConvOps portable_voxel_conv_table();
SegmentOps segment_table();

/// As arguments of kernels. A graph keeps those, where for a copy it would keep the host's address.
void upload_by_value(const Context& ctx, void* device, const void* host, int64_t bytes);

Neighbors tuned_radius_search(const Context& ctx, const RadiusSearchArgs& args);

void tuned_knn(const Context& ctx, const SelectArgs& args);
void tuned_ball_query(const Context& ctx, const SelectArgs& args);
void tuned_farthest_point_sample(const Context& ctx, const SampleArgs& args, const TensorView& out);

void tuned_curve_order(const Context& ctx, const CurveArgs& args, const TensorView& out);

/// The shared memory that a block needs for chunks of 32 channels.
inline constexpr int kWideChunkBytes = 220 << 10;

// These need the tensor cores of sm_80.

template <bool kWideChunks>
void tuned_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out);

template <bool kWideChunks>
void tuned_filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out);

/// With wide chunks.
bool tuned_conv_with_filter_gradient(const Context& ctx, const ConvArgs& args,
                                     const TensorView& out, const TensorView& out_gradient,
                                     const TensorView& filter_gradient);

void tuned_pair_responses(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                          const TensorView& out);

}  // namespace nearfield::gpu
