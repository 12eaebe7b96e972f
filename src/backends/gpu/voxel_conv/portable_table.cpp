#include "algorithms/voxel_conv/portable_ops.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

VoxelConvOps portable_voxel_conv_table() { return voxel::portable_ops<Executor>(); }

}  // namespace nearfield::gpu
