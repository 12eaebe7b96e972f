#include "algorithms/segments/portable_ops.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/kernel_sets.h"

namespace nearfield::cpu {

SegmentOps portable_segment_kernels() { return segment::portable_ops<Executor>(); }

}  // namespace nearfield::cpu
