#include "algorithms/voxel_conv/portable_ops.h"
#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {

VoxelConvOps portable_voxel_conv_table() { return voxel::portable_ops<Executor>(); }

}  // namespace nearfield::xpu
