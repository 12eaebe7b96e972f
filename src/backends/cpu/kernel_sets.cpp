#include "backends/cpu/kernel_sets.h"

#include "algorithms/portable_ops.h"
#include "backends/cpu/executor.h"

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
#ifdef __x86_64__
  // The features that simd/avx2.h and simd/avx512.h ask the compiler for.
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                        __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("f16c");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  if (has_avx2 && has_avx512) sets.push_back({.name = "avx512", .ops = avx512_kernels()});
  if (has_avx2) sets.push_back({.name = "avx2", .ops = avx2_kernels()});
#endif
  sets.push_back({.name = "baseline", .ops = baseline_kernels()});
  sets.push_back({.name = "portable", .ops = portable_kernels()});
  return sets;
}

}  // namespace nearfield::cpu
