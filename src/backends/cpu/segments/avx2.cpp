// The portable sweeps, compiled for AVX2. They wait for memory then, so AVX-512 takes them too.

#ifdef __x86_64__

#define NF_COMPILE_AVX2
#include "algorithms/segments/portable_ops.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/vector_executor.h"

namespace nearfield::cpu {

SegmentOps avx2_segment_kernels() {
  return segment::portable_ops<Executor, NF_ISA::VectorExecutor>();
}

}  // namespace nearfield::cpu

#endif
