#include "backends/cpu/voxel_conv/kernels.h"

namespace nearfield::cpu::baseline {

VoxelConvOps voxel_conv_entry() { return tuned_voxel_kernels(); }

}  // namespace nearfield::cpu::baseline
