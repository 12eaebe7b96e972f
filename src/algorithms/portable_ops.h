#pragma once

#include "algorithms/conv/portable_conv.h"
#include "algorithms/convert.h"
#include "algorithms/indexing/add_rows.h"
#include "algorithms/indexing/move_rows.h"
#include "algorithms/indexing/nonzero.h"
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
          .screen_splits = screen_splits<Exec>,
          .count_rows = count_rows<Exec>,
          .query_indices = query_indices<Exec>,
          .radius_search = portable_radius_search<Exec>,
          .continuous_conv = portable_continuous_conv<Exec>,
          .cast = cast<Exec>,
          .nonzero = nonzero_by<Exec, PortableNonzero<Exec>>,
          .find_bad_entry = find_bad_entry<Exec>,
          .get_rows = portable_get_rows<Exec>,
          .set_rows = portable_set_rows<Exec>,
          .add_rows = portable_add_rows<Exec>};
}

}  // namespace nearfield
