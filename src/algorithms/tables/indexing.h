#pragma once

#include "algorithms/indexing/add_rows.h"
#include "algorithms/indexing/move_rows.h"
#include "algorithms/indexing/nonzero.h"
#include "core/kernels/indexing.h"

namespace nearfield {

template <class Exec>
IndexingKernels portable_indexing_table() {
  return {.nonzero = nonzero_by<Exec, PortableNonzero<Exec>>,
          .find_bad_entry = find_bad_entry<Exec>,
          .get_rows = portable_get_rows<Exec>,
          .set_rows = portable_set_rows<Exec>,
          .add_rows = portable_add_rows<Exec>};
}

}  // namespace nearfield
