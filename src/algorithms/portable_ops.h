#pragma once

#include "algorithms/tables/arrays.h"
#include "algorithms/tables/boxes.h"
#include "algorithms/tables/conv.h"
#include "algorithms/tables/curves.h"
#include "algorithms/tables/grouping.h"
#include "algorithms/tables/indexing.h"
#include "algorithms/tables/lists.h"
#include "algorithms/tables/ragged.h"
#include "algorithms/tables/sampling.h"
#include "algorithms/tables/voxels.h"
#include "core/op_table.h"

namespace nearfield {

/// Every op in its portable version. A back end starts from this table and overrides entries.
/// It compiles the searches of tables/search.h apart, since they take as long as all the rest.
template <class Exec>
OpTable portable_ops(const SearchKernels& search) {
  return {portable_array_table<Exec>(),
          portable_list_table<Exec>(),
          search,
          portable_sampling_table<Exec>(),
          portable_grouping_table<Exec>(),
          portable_forward_table<Exec>(),
          portable_indexing_table<Exec>(),
          portable_voxel_table<Exec>(),
          portable_ragged_table<Exec>(),
          portable_box_table<Exec>(),
          portable_curve_table<Exec>()};
}

}  // namespace nearfield
