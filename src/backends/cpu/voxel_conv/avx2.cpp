#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "backends/cpu/voxel_conv/kernels.h"

namespace nearfield::cpu::avx2 {

VoxelConvOps voxel_conv_entry() { return tuned_voxel_kernels(); }

}  // namespace nearfield::cpu::avx2

#endif
