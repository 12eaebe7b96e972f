#pragma once

#include "algorithms/ragged/reduce.h"
#include "algorithms/voxels/centers.h"
#include "core/kernels/ragged.h"

namespace nearfield {

template <class Exec>
RaggedKernels portable_ragged_table() {
  return {.reduce_rows = reduce_rows<Exec>,
          .nearest_in_rows = nearest_in_rows<Exec>,
          .most_frequent = most_frequent<Exec>,
          .number_padded_slots = number_padded_slots<Exec>};
}

}  // namespace nearfield
