#include "algorithms/portable_ops.h"
#include "backends/cuda/executor.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {

std::vector<KernelSet> supported_kernel_sets(int) {
  return {{"portable", portable_ops<Executor>()}};
}

}  // namespace nearfield::gpu
