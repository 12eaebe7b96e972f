#pragma once

#include "algorithms/grouping/interpolate.h"
#include "algorithms/grouping/pair_vectors.h"
#include "algorithms/grouping/picks.h"
#include "algorithms/grouping/spread.h"
#include "core/kernels/grouping.h"

namespace nearfield {

template <class Exec>
GroupingKernels portable_grouping_table() {
  return {.number_picks = number_picks<Exec>,
          .fill_unpicked = fill_unpicked<Exec>,
          .interpolate = interpolate<Exec>,
          .spread_rows = spread_rows<Exec>,
          .dot_rows = dot_rows<Exec>,
          .pair_vectors = pair_vectors<Exec>};
}

}  // namespace nearfield
