#include "algorithms/portable_ops.h"
#include "backends/cuda/executor.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {

const OpTable& portable_table() {
  static const OpTable table = portable_ops<Executor>();
  return table;
}

}  // namespace nearfield::gpu
