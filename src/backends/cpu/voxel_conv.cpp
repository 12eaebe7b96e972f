#include "algorithms/voxel_conv/portable_ops.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {

VoxelConvOps portable_voxel_conv_kernels() { return voxel::portable_ops<Executor>(); }

}  // namespace nearfield::cpu
