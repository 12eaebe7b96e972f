#include "backends/cpu/kernel_sets.h"

#include "algorithms/portable_ops.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/processor.h"

namespace nearfield::cpu {

OpTable portable_kernels() {
  OpTable ops = portable_ops<Executor>(portable_search_kernels());
  ops.conv = portable_conv_kernels();
  ops.voxel_conv = portable_voxel_conv_kernels();
  ops.segments = portable_segment_kernels();
  return ops;
}

std::vector<KernelSet> supported_kernel_sets() {
  std::vector<KernelSet> sets;
#if defined(__x86_64__) && defined(NF_WITH_AVX512)
  if (has_avx512()) sets.push_back({.name = "avx512", .ops = avx512_kernels()});
#endif
#if defined(__x86_64__) && defined(NF_WITH_AVX2)
  if (has_avx2()) sets.push_back({.name = "avx2", .ops = avx2_kernels()});
#endif
#ifdef NF_WITH_BASELINE
  sets.push_back({.name = "baseline", .ops = baseline_kernels()});
#endif
  sets.push_back({.name = "portable", .ops = portable_kernels()});
  return sets;
}

}  // namespace nearfield::cpu
