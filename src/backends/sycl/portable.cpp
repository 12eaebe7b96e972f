#include "algorithms/portable_ops.h"
#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {

std::vector<KernelSet> kernel_sets() {
  return {{.name = "portable", .ops = portable_ops<Executor>()}};
}

}  // namespace nearfield::xpu
