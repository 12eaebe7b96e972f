// A sort that the device decides on, so that the host need not wait. It is rarely needed, and a
// bitonic network does it in one launch.

#include <cooperative_groups.h>

#include "backends/cuda/executor.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 1024;

__global__ void __launch_bounds__(kThreads)
    sort_if_kernel(const int64_t* flag, uint64_t* keys, int32_t* values, int64_t count) {
  if (*flag == 0) return;
  const auto everyone = cooperative_groups::this_grid();
  for (int64_t width = 1; width < count; width *= 2) {
    for (int64_t gap = width; gap > 0; gap /= 2) {
      for (int64_t pair = everyone.thread_rank();; pair += everyone.size()) {
        const int64_t low = (2 * pair) - (pair & (gap - 1));
        if (low >= count) break;
        const int64_t high = low ^ (gap == width ? (2 * width) - 1 : gap);
        if (high >= count) continue;
        const uint64_t first = keys[low];
        const uint64_t second = keys[high];
        if (first < second || (first == second && values[low] < values[high])) continue;
        const int32_t value = values[low];
        keys[low] = second;
        keys[high] = first;
        values[low] = values[high];
        values[high] = value;
      }
      everyone.sync();
    }
  }
}

}  // namespace

void Executor::sort_by_key_if(const int64_t* flag, Scratch<uint64_t>& keys,
                              Scratch<int32_t>& values, int64_t count, int bits) {
  if (attribute(cudaDevAttrCooperativeLaunch) == 0) return sort_by_key(keys, values, count, bits);
  launch_together("sort_if", sort_if_kernel,
                  {static_cast<unsigned>(attribute(cudaDevAttrMultiProcessorCount)), kThreads},
                  flag, keys.get(), values.get(), count);
}

}  // namespace nearfield::gpu
