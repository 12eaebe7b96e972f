#include "algorithms/portable_ops.h"
#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {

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

std::vector<KernelSet> kernel_sets() {
  OpTable tuned = portable_table();
  tuned.ball_query = tuned_ball_query;
  tuned.continuous_conv = tuned_continuous_conv;
  tuned.conv.filter_gradient = tuned_filter_gradient;
  tuned.voxel_conv.tabulate_list =
      nullptr;  // The portable voxel kernels take 2 to 6 times as long.
  tuned.nonzero = tuned_nonzero;
  tuned.get_rows = tuned_get_rows;
  tuned.set_rows = tuned_set_rows;
  return {{.name = "tuned", .ops = tuned}, {.name = "portable", .ops = portable_table()}};
}

}  // namespace nearfield::xpu
