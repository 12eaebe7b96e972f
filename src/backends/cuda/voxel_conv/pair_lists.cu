// Each warp counts the pairs that one cell has in a range of rows, and then writes them after those
// of all earlier warps.

#include <algorithm>

#include "backends/cuda/voxel_conv/map_steps.cuh"
#include "backends/cuda/warp.cuh"

namespace nearfield::gpu {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kBatch = 8;  // rows that a lane loads at once

/// About one wave. Each block adds up the counts of all earlier ones.
constexpr int64_t kBlocks = 1024;

/// Has a block for each range along x, and for each list along y.
struct Listing {
  FoundSources found;
  int64_t warp_rows;
  uint32_t* warp_counts;
  uint32_t* block_counts;

  __device__ static int block() { return static_cast<int>((blockIdx.y * gridDim.x) + blockIdx.x); }

  /// Calls `visit(first, filled)` for each batch: `filled[i]` is for row `first + 32 i`.
  template <class Visit>
  __device__ void for_each_batch(Visit visit) const {
    const int64_t begin = ((int64_t{blockIdx.x} * kWarps) + warp_id()) * warp_rows;
    const int64_t end = smaller(begin + warp_rows, found.rows);
    for (int64_t first = begin; first < end; first += kBatch * kWarpSize) {
      bool filled[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int64_t row = first + (i * kWarpSize) + lane_id();
        filled[i] = row < end && found.has(blockIdx.y, row);
      }
      visit(first + lane_id(), filled);
    }
  }
};

template <class T>
__device__ T block_sum(T value) {
  __shared__ T sums[kWarps];
  value = warp_reduce(value, [](T a, T b) { return a + b; });
  if (lane_id() == 0) sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  T total = 0;
  for (const T sum : sums) total += sum;
  return total;
}

__global__ void __launch_bounds__(kThreads) count_pairs_kernel(const Listing listing) {
  uint32_t count = 0;
  listing.for_each_batch([&](int64_t, const bool (&filled)[kBatch]) {
#pragma unroll
    for (const bool one : filled) count += one ? 1 : 0;
  });
  listing.warp_counts[(Listing::block() * kWarps) + warp_id()] = warp_sum(count);
  count = block_sum(count);
  if (threadIdx.x == 0) listing.block_counts[Listing::block()] = count;
}

__global__ void __launch_bounds__(kThreads)
    write_pairs_kernel(const Listing listing, int2* pairs, int64_t* splits) {
  int64_t place = 0;
  for (int other = static_cast<int>(threadIdx.x); other < Listing::block(); other += kThreads) {
    place += listing.block_counts[other];
  }
  const uint32_t earlier =
      lane_id() < warp_id() ? listing.warp_counts[(Listing::block() * kWarps) + lane_id()] : 0;
  place = block_sum(place) + warp_sum(earlier);
  if (blockIdx.x == 0 && threadIdx.x == 0) splits[blockIdx.y] = place;
  const int32_t* line = listing.found.line(blockIdx.y);
  listing.for_each_batch([&](int64_t first, const bool (&filled)[kBatch]) {
    int32_t sources[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) sources[i] = filled[i] ? line[first + (i * kWarpSize)] : -1;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const unsigned lanes = __ballot_sync(kAllLanes, filled[i]);
      const auto row = static_cast<int32_t>(first + (i * kWarpSize));
      if (filled[i]) pairs[place + __popc(lanes & lower_lanes())] = {sources[i], row};
      place += __popc(lanes);
    }
  });
  const bool last = Listing::block() + 1 == gridDim.x * gridDim.y && threadIdx.x == kThreads - 1;
  if (last) splits[gridDim.y] = place;
}

}  // namespace

void list_pairs(Executor& exec, const FoundSources& found, const PairLists& lists) {
  const int64_t num_lists = lists.splits.size() - 1;
  const int64_t most_ranges = ceil_div(kBlocks, num_lists);
  const int64_t warp_rows =
      ceil_div(found.rows, most_ranges * kThreads * kBatch) * kBatch * kWarpSize;
  const dim3 blocks(blocks_for(found.rows, kWarps * warp_rows), static_cast<unsigned>(num_lists));
  const int64_t num_blocks = blocks.x * num_lists;
  const auto counts = exec.scratch<uint32_t>(num_blocks * (1 + kWarps));
  const Listing listing{found, warp_rows, counts.get() + num_blocks, counts.get()};
  exec.launch("count_pairs", count_pairs_kernel, {blocks, kThreads}, listing);
  exec.launch("write_pairs", write_pairs_kernel, {blocks, kThreads}, listing,
              static_cast<int2*>(lists.pairs.data()), lists.splits.data<int64_t>());
}

}  // namespace nearfield::gpu
