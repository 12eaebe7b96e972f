// Sorts that stay within pieces of an array, and so take one launch.

#include <cooperative_groups.h>

#include "backends/gpu/sort/window.h"

namespace nearfield::gpu {
namespace {

/// One step of the bitonic network that merges pairs of sorted pieces of `width`.
__device__ void merge_step(uint64_t* keys, int32_t* values, int64_t count, int64_t width,
                           int64_t gap) {
  const auto everyone = cooperative_groups::this_grid();
  everyone.sync();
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
}

/// The device decides how much there is to do, so that the host need not wait.
__global__ void __launch_bounds__(kWindowThreads)
    sort_runs_kernel(const int64_t* longest, uint64_t* keys, int32_t* values, int64_t count,
                     int bits) {
  if (*longest == 0) return;
  sort_windows(blockIdx.x, gridDim.x, keys, values, count, bits);
  for (int64_t width = kWindow; width < *longest; width *= 2) {
    for (int64_t gap = width; gap > 0; gap /= 2) merge_step(keys, values, count, width, gap);
  }
}

}  // namespace

void Executor::sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                             int64_t count, int bits) {
  if (!suits_window(size)) {
    return sort_by_key(keys, values, count, bits + segment_bits(size, count));
  }
  launch("sort_segments", kernel<sort_segments_kernel<uint64_t>>(),
         {blocks_for(count, size), kWindowThreads}, static_cast<int>(size), keys.get(),
         values.get(), bits);
}

void Executor::sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                         int64_t count, int bits) {
  const auto blocks = static_cast<unsigned>(processors());
  if (!launch_together("sort_runs", sort_runs_kernel, {blocks, kWindowThreads}, longest, keys.get(),
                       values.get(), count, bits)) {
    sort_by_key(keys, values, count, bits);
  }
}

}  // namespace nearfield::gpu
