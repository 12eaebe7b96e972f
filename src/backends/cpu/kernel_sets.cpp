#include "backends/cpu/kernel_sets.h"

#include "algorithms/portable_ops.h"
#include "backends/cpu/executor.h"

namespace nearfield::cpu {

std::vector<KernelSet> supported_kernel_sets() {
  return {{.name = "portable", .ops = portable_ops<Executor>()}};
}

}  // namespace nearfield::cpu
