#include "algorithms/segments/portable_ops.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/platform.h"

namespace nearfield::gpu {

/// A block holds its place until its longest segment is done, so blocks are small.
struct SmallBlockExecutor : Executor {
  using Executor::Executor;

  template <class Body>
  void for_each(const char* name, int64_t count, const Body& body, int64_t cost) {
    for_each_in_blocks(128, name, count, body, cost);
  }
};

SegmentOps segment_table() {
  return segment::portable_ops<ShortSortExecutor, SmallBlockExecutor>();
}

}  // namespace nearfield::gpu
