#include "algorithms/curves/codes.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

void tuned_curve_order(const Context& ctx, const CurveArgs& args, const TensorView& out) {
  portable_curve_order<ShortSortExecutor>(ctx, args, out);
}

}  // namespace nearfield::gpu
