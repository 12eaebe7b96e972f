#include "algorithms/portable_ops.h"
#include "backends/cuda/executor.cuh"
#include "backends/cuda/kernels.h"

namespace nearfield::gpu {

const OpTable& portable_table() {
  static const OpTable table = [] {
    OpTable ops = portable_ops<Executor>();
    ops.conv = portable_conv_table();
    ops.voxel_conv = portable_voxel_conv_table();
    ops.segments = segment_table();
    return ops;
  }();
  return table;
}

}  // namespace nearfield::gpu
