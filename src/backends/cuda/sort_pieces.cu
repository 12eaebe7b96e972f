// Sorts that stay within pieces of an array, and so take one launch.

#include <cooperative_groups.h>
#include <cub/block/block_radix_sort.cuh>

#include "backends/cuda/executor.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kItems = 8;
constexpr int kWindow = kThreads * kItems;

/// A block sorts up to `kWindow` pairs by the low `bits` of their keys.
__device__ void sort_window(uint64_t* keys, int32_t* values, int size, int bits) {
  using Sort = cub::BlockRadixSort<uint64_t, kThreads, kItems, int32_t>;
  __shared__ Sort::TempStorage storage;
  uint64_t own_keys[kItems];
  int32_t own_values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const auto at = static_cast<int>((threadIdx.x * kItems) + i);
    own_keys[i] = at < size ? keys[at] : ~uint64_t{0};
    own_values[i] = at < size ? values[at] : 0;
  }
  Sort(storage).SortBlockedToStriped(own_keys, own_values, 0, bits);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const auto at = static_cast<int>(threadIdx.x + (i * kThreads));
    if (at >= size) break;
    keys[at] = own_keys[i];
    values[at] = own_values[i];
  }
}

__global__ void __launch_bounds__(kThreads)
    sort_segments_kernel(int size, uint64_t* keys, int32_t* values, int bits) {
  const int64_t first = int64_t{blockIdx.x} * size;
  sort_window(keys + first, values + first, size, bits);
}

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
__global__ void __launch_bounds__(kThreads)
    sort_runs_kernel(const int64_t* longest, uint64_t* keys, int32_t* values, int64_t count,
                     int bits) {
  if (*longest == 0) return;
  for (int64_t first = int64_t{blockIdx.x} * kWindow; first < count;
       first += int64_t{gridDim.x} * kWindow) {
    const auto size = static_cast<int>(smaller<int64_t>(count - first, kWindow));
    bool falls = false;
    for (int at = static_cast<int>(threadIdx.x) + 1; at < size; at += kThreads) {
      falls = falls || keys[first + at] < keys[first + at - 1];
    }
    if (__syncthreads_or(falls)) sort_window(keys + first, values + first, size, bits);
  }
  for (int64_t width = kWindow; width < *longest; width *= 2) {
    for (int64_t gap = width; gap > 0; gap /= 2) merge_step(keys, values, count, width, gap);
  }
}

}  // namespace

void Executor::sort_segments(int64_t size, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                             int64_t count, int bits) {
  if (size < kWindow / 8 || size > kWindow) {
    return sort_by_key(keys, values, count, bits + segment_bits(size, count));
  }
  launch("sort_segments", sort_segments_kernel, {blocks_for(count, size), kThreads},
         static_cast<int>(size), keys.get(), values.get(), bits);
}

void Executor::sort_runs(const int64_t* longest, Scratch<uint64_t>& keys, Scratch<int32_t>& values,
                         int64_t count, int bits) {
  const auto blocks = static_cast<unsigned>(attribute(cudaDevAttrMultiProcessorCount));
  if (!launch_together("sort_runs", sort_runs_kernel, {blocks, kThreads}, longest, keys.get(),
                       values.get(), count, bits)) {
    sort_by_key(keys, values, count, bits);
  }
}

}  // namespace nearfield::gpu
