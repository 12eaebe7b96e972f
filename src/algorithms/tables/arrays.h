#pragma once

#include "algorithms/convert.h"
#include "algorithms/indexing/number.h"
#include "algorithms/inspect.h"
#include "core/kernels/arrays.h"

namespace nearfield {

template <class Exec>
ArrayKernels portable_array_table() {
  return {.convert = convert<Exec>,
          .cast = cast<Exec>,
          .find_violation = find_violation<Exec>,
          .inspect_indices = inspect_indices<Exec>,
          .screen_splits = screen_splits<Exec>};
}

}  // namespace nearfield
