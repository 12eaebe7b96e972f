#include "algorithms/segments/portable_ops.h"
#include "backends/sycl/executor.h"
#include "backends/sycl/kernels.h"

namespace nearfield::xpu {

SegmentOps segment_table() { return segment::portable_ops<Executor>(); }

}  // namespace nearfield::xpu
