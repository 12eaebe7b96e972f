#include "algorithms/segments/portable_ops.h"
#include "backends/cuda/kernels.h"
#include "backends/cuda/short_sort.cuh"

namespace nearfield::gpu {

/// A block holds its place until its longest segment is done, so blocks are small.
struct SmallBlockExecutor : Executor {
  using Executor::Executor;

  template <class Body>
  void for_each(const char* name, int64_t count, const Body& body, int64_t /*cost*/) const {
    constexpr int kThreads = 128;
    const auto blocks = smaller<int64_t>(ceil_div(count, kThreads), 1 << 30);
    launch(name, for_each_kernel<Body>, {static_cast<unsigned>(blocks), kThreads}, count, body);
  }
};

SegmentOps segment_table() {
  return segment::portable_ops<ShortSortExecutor, SmallBlockExecutor>();
}

}  // namespace nearfield::gpu
