#include "algorithms/portable_ops.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

const OpTable& portable_table() {
  static const OpTable table = [] {
    OpTable ops = portable_ops<Executor>(portable_search_kernels());
    ops.conv = portable_conv_table();
    ops.voxel_conv = portable_voxel_conv_table();
    ops.segments = segment_table();
    return ops;
  }();
  return table;
}

OpTable shared_table() {
  OpTable ops = portable_table();
  ops.radius_search = tuned_radius_search;
  ops.knn = tuned_knn;
  ops.ball_query = tuned_ball_query;
  ops.periodic_radius_search = tuned_periodic_radius_search;
  ops.periodic_knn = tuned_periodic_knn;
  ops.pairs_within = tuned_pairs_within;
  ops.farthest_point_sample = tuned_farthest_point_sample;
  ops.curve_order = tuned_curve_order;
  ops.nonzero = tuned_nonzero;
  ops.get_rows = tuned_get_rows;
  ops.set_rows = tuned_set_rows;
  ops.voxel_conv.bounding_box = tuned_bounding_box;
  ops.voxel_conv.new_sites = tuned_new_sites;
  ops.voxel_conv.fill_map = tuned_fill_map;
  return ops;
}

}  // namespace nearfield::gpu
