#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "backends/cpu/tuned_kernels.h"

namespace nearfield::cpu {

OpTable avx2_kernels() { return avx2::tuned_kernels(); }

}  // namespace nearfield::cpu

#endif
