#ifdef __x86_64__

#define NF_COMPILE_AVX512
#include "backends/cpu/voxel_conv/kernels.h"

namespace nearfield::cpu::avx512 {

VoxelConvOps voxel_conv_entry() { return tuned_voxel_kernels(); }

}  // namespace nearfield::cpu::avx512

#endif
