#ifdef __x86_64__

#define NF_COMPILE_AVX512
#include "backends/cpu/tuned_kernels.h"

namespace nearfield::cpu {

OpTable avx512_kernels() { return avx512::tuned_kernels(); }

}  // namespace nearfield::cpu

#endif
