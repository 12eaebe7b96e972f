#pragma once

#include "nearfield/curves.h"

namespace nearfield {

struct CurveArgs {
  TensorView coordinates;  ///< At least one row.
  CurveOptions options;
  int num_axes;
  int code_bits;  ///< With those of the batch.
};

/// Space-filling curves.
struct CurveKernels {
  void (*curve_codes)(const Context&, const CurveArgs&, const TensorView& out);
  void (*curve_order)(const Context&, const CurveArgs&, const TensorView& out);
};

}  // namespace nearfield
