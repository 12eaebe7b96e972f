#pragma once

#include "algorithms/boxes/contents.h"
#include "algorithms/boxes/nms.h"
#include "algorithms/conv/portable_conv.h"
#include "algorithms/convert.h"
#include "algorithms/features/geometric_features.h"
#include "algorithms/grouping/interpolate.h"
#include "algorithms/grouping/pair_vectors.h"
#include "algorithms/grouping/picks.h"
#include "algorithms/grouping/spread.h"
#include "algorithms/indexing/add_rows.h"
#include "algorithms/indexing/move_rows.h"
#include "algorithms/indexing/nonzero.h"
#include "algorithms/inspect.h"
#include "algorithms/neighbor_lists.h"
#include "algorithms/periodic/search.h"
#include "algorithms/ragged/reduce.h"
#include "algorithms/sampling/farthest.h"
#include "algorithms/sampling/repeats.h"
#include "algorithms/search/ball_query.h"
#include "algorithms/search/radius_search.h"
#include "algorithms/search/select.h"
#include "algorithms/voxels/centers.h"
#include "algorithms/voxels/trilinear.h"
#include "algorithms/voxels/voxelize.h"
#include "core/op_table.h"

namespace nearfield {

/// Every op in its portable version. A back end starts from this table and overrides entries.
template <class Exec>
OpTable portable_ops() {
  return {.convert = convert<Exec>,
          .find_violation = find_violation<Exec>,
          .inspect_indices = inspect_indices<Exec>,
          .screen_splits = screen_splits<Exec>,
          .count_rows = count_rows<Exec>,
          .query_indices = query_indices<Exec>,
          .even_splits = even_splits<Exec>,
          .build_index = build_index<Exec>,
          .radius_search = portable_radius_search<Exec>,
          .knn = portable_knn<Exec>,
          .ball_query = ball_query_by<Exec, PortableBalls>,
          .periodic_radius_search = periodic_radius_search<Exec>,
          .periodic_knn = periodic_knn<Exec>,
          .geometric_features = portable_geometric_features<Exec>,
          .farthest_point_sample = portable_farthest_point_sample<Exec>,
          .repeat_first = repeat_first<Exec>,
          .number_picks = number_picks<Exec>,
          .fill_unpicked = fill_unpicked<Exec>,
          .interpolate = interpolate<Exec>,
          .spread_rows = spread_rows<Exec>,
          .dot_rows = dot_rows<Exec>,
          .pair_vectors = pair_vectors<Exec>,
          .continuous_conv = portable_continuous_conv<Exec>,
          .cast = cast<Exec>,
          .nonzero = nonzero_by<Exec, PortableNonzero<Exec>>,
          .find_bad_entry = find_bad_entry<Exec>,
          .get_rows = portable_get_rows<Exec>,
          .set_rows = portable_set_rows<Exec>,
          .add_rows = portable_add_rows<Exec>,
          .voxelize = portable_voxelize<Exec>,
          .voxel_centers = voxel_centers<Exec>,
          .find_outside_grid = find_outside_grid<Exec>,
          .trilinear_corners = portable_trilinear_corners<Exec>,
          .reduce_rows = reduce_rows<Exec>,
          .nearest_in_rows = nearest_in_rows<Exec>,
          .most_frequent = most_frequent<Exec>,
          .number_padded_slots = number_padded_slots<Exec>,
          .box_iou = portable_box_iou<Exec>,
          .nms = portable_nms<Exec>,
          .points_in_boxes = portable_points_in_boxes<Exec>};
}

}  // namespace nearfield
