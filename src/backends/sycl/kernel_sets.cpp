#include "backends/sycl/kernel_sets.h"

#include "backends/gpu/kernels.h"

namespace nearfield::gpu {

std::vector<KernelSet> supported_kernel_sets(const DeviceLimits& limits) {
  std::vector<KernelSet> sets;
  const auto add = [&](const char* name, bool joint) {
    OpTable& ops = sets.emplace_back(name, shared_table()).ops;
    add_continuous_conv(ops, joint);
    add_conv_gradients(ops, joint);
    add_sparse_conv(ops, joint);
  };
  if (limits.runs_shared_kernels && limits.multiplies_matrices) add("matrix", true);
  if (limits.runs_shared_kernels) add("tuned", false);
  sets.emplace_back("portable", portable_table());
  return sets;
}

}  // namespace nearfield::gpu
