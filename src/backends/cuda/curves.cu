#include "algorithms/curves/codes.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/short_sort.cuh"

namespace nearfield::gpu {

void tuned_curve_order(const Context& ctx, const CurveArgs& args, const TensorView& out) {
  portable_curve_order<ShortSortExecutor>(ctx, args, out);
}

}  // namespace nearfield::gpu
