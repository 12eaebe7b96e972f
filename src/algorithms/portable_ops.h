#pragma once

#include "algorithms/conv/portable_conv.h"
#include "algorithms/convert.h"
#include "algorithms/inspect.h"
#include "algorithms/neighbor_lists.h"
#include "algorithms/search/radius_search.h"
#include "core/op_table.h"

namespace nearfield {

/// Every op in its portable version. A back end starts from this table and overrides entries.
template <class Exec>
OpTable portable_ops() {
  return {.convert = convert<Exec>,
          .find_violation = find_violation<Exec>,
          .inspect_indices = inspect_indices<Exec>,
          .count_rows = count_rows<Exec>,
          .query_indices = query_indices<Exec>,
          .radius_search = portable_radius_search<Exec>,
          .continuous_conv = portable_continuous_conv<Exec>};
}

}  // namespace nearfield
