#pragma once

#include "backends/cpu/simd/simd.h"
#include "core/voxel_conv_ops.h"

namespace nearfield::cpu::NF_ISA {

/// Compiled apart from the other tuned kernels, whose translation units are the slowest already.
VoxelConvOps voxel_conv_entry();

}  // namespace nearfield::cpu::NF_ISA
