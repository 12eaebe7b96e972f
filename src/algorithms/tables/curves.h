#pragma once

#include "algorithms/curves/codes.h"
#include "core/kernels/curves.h"

namespace nearfield {

template <class Exec>
CurveKernels portable_curve_table() {
  return {.curve_codes = portable_curve_codes<Exec>, .curve_order = portable_curve_order<Exec>};
}

}  // namespace nearfield
