#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "backends/cpu/features/entry.h"
#include "backends/cpu/features/kernels.h"

namespace nearfield::cpu::avx2 {

void add_feature_kernels(SearchKernels& ops) { add_features(ops); }

}  // namespace nearfield::cpu::avx2

#endif
