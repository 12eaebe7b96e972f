#pragma once

#include "core/search_args.h"

namespace nearfield {

/// Farthest point sampling.
struct SamplingKernels {
  void (*farthest_point_sample)(const Context&, const SampleArgs&, const TensorView& out);

  /// Replaces the picks that coincide with earlier ones by their cloud's first finite point.
  void (*repeat_first)(const Context&, const SampleArgs&, const TensorView& picks);
};

}  // namespace nearfield
