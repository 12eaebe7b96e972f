#pragma once

#include "algorithms/neighbor_lists.h"
#include "core/kernels/lists.h"

namespace nearfield {

template <class Exec>
ListKernels portable_list_table() {
  return {.count_rows = count_rows<Exec>,
          .query_indices = query_indices<Exec>,
          .even_splits = even_splits<Exec>};
}

}  // namespace nearfield
