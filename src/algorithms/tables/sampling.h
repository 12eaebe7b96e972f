#pragma once

#include "algorithms/sampling/farthest.h"
#include "algorithms/sampling/repeats.h"
#include "core/kernels/sampling.h"

namespace nearfield {

template <class Exec>
SamplingKernels portable_sampling_table() {
  return {.farthest_point_sample = portable_farthest_point_sample<Exec>,
          .repeat_first = repeat_first<Exec>};
}

}  // namespace nearfield
