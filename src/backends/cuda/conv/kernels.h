#pragma once

// These need the tensor cores of sm_80.

#include "core/op_table.h"

namespace nearfield::gpu {

/// The shared memory that a block needs for chunks of 32 channels.
inline constexpr int kWideChunkBytes = 220 << 10;

template <bool kWideChunks>
void tuned_continuous_conv(const Context& ctx, const ConvArgs& args, const TensorView& out);

template <bool kWideChunks>
void tuned_filter_gradient(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                           const TensorView& out);

/// With wide chunks.
bool tuned_conv_with_filter_gradient(const Context& ctx, const ConvArgs& args,
                                     const TensorView& out, const TensorView& out_gradient,
                                     const TensorView& filter_gradient);

template <bool kWideChunks>
void tuned_narrow_conv(const Context& ctx, const ConvArgs& args, const NarrowConvResults& results);

void tuned_pair_responses(const Context& ctx, const ConvArgs& args, const TensorView& out_gradient,
                          const TensorView& out);

}  // namespace nearfield::gpu
