#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "backends/cpu/search/entry.h"
#include "backends/cpu/search/kernels.h"

namespace nearfield::cpu::avx2 {

void add_search_kernels(SearchKernels& ops) { add_searches(ops); }

}  // namespace nearfield::cpu::avx2

#endif
