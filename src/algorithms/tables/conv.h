#pragma once

#include "algorithms/conv/portable_conv.h"
#include "core/kernels/conv.h"

namespace nearfield {

template <class Exec>
ConvKernels portable_forward_table() {
  return {.continuous_conv = portable_continuous_conv<Exec>};
}

}  // namespace nearfield
