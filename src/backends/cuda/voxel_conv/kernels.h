#pragma once

#include <cstdint>

#include "core/voxel_conv_ops.h"

namespace nearfield::gpu {

/// The matrix instructions that a kernel set may use.
enum class TensorCores : uint8_t {
  sm_75,   ///< `mma` on float16.
  sm_80,   ///< `mma` on bfloat16 and TF32 too.
  sm_90a,  ///< Also `wgmma`, which only devices of compute capability 9.0 have.
};

VoxelConvOps tuned_voxel_conv_table(TensorCores cores);

}  // namespace nearfield::gpu
