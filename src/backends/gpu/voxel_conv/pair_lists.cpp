// Each warp counts the pairs that one cell has in a range of rows, and then writes them after those
// of all earlier warps.

#include <algorithm>

#include "backends/gpu/voxel_conv/map_steps.h"
#include "backends/gpu/warp.h"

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

  NF_DEVICE static int number(const BlockPlace& block) {
    return static_cast<int>((block.y * block.grid.x) + block.x);
  }

  /// Calls `visit(first, filled)` for each batch: `filled[i]` is for row `first + 32 i`.
  template <class Visit>
  NF_DEVICE void for_each_batch(const BlockPlace& block, Visit visit) const {
    const int64_t begin = ((int64_t{block.x} * kWarps) + warp_id()) * warp_rows;
    const int64_t end = smaller(begin + warp_rows, found.rows);
    for (int64_t first = begin; first < end; first += kBatch * kWarpSize) {
      bool filled[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int64_t row = first + (i * kWarpSize) + lane_id();
        filled[i] = row < end && found.has(block.y, row);
      }
      visit(first + lane_id(), filled);
    }
  }
};

template <class T>
NF_DEVICE T block_sum(T value) {
  NF_SHARED(sums, T[kWarps]);
  value = warp_reduce(value, [](T a, T b) { return a + b; });
  if (lane_id() == 0) sums[thread_id() / kWarpSize] = value;
  sync_block();
  T total = 0;
  for (const T sum : sums) total += sum;
  return total;
}

NF_DEVICE void count_pairs_kernel(Block<kThreads> block, const Listing& listing) {
  uint32_t count = 0;
  listing.for_each_batch(block, [&](int64_t, const bool (&filled)[kBatch]) {
#pragma unroll
    for (const bool one : filled) count += one ? 1 : 0;
  });
  listing.warp_counts[(Listing::number(block) * kWarps) + warp_id()] = warp_sum(count);
  count = block_sum(count);
  if (thread_id() == 0) listing.block_counts[Listing::number(block)] = count;
}

NF_DEVICE void write_pairs_kernel(Block<kThreads> block, const Listing& listing, int2* pairs,
                                  int64_t* splits) {
  int64_t place = 0;
  for (int other = static_cast<int>(thread_id()); other < Listing::number(block);
       other += kThreads) {
    place += listing.block_counts[other];
  }
  const uint32_t earlier = lane_id() < warp_id()
                               ? listing.warp_counts[(Listing::number(block) * kWarps) + lane_id()]
                               : 0;
  place = block_sum(place) + warp_sum(earlier);
  if (block.x == 0 && thread_id() == 0) splits[block.y] = place;
  const int32_t* line = listing.found.line(block.y);
  listing.for_each_batch(block, [&](int64_t first, const bool (&filled)[kBatch]) {
    int32_t sources[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) sources[i] = filled[i] ? line[first + (i * kWarpSize)] : -1;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const unsigned lanes = ballot(filled[i]);
      const auto row = static_cast<int32_t>(first + (i * kWarpSize));
      if (filled[i]) pairs[place + count_ones(lanes & lower_lanes())] = {sources[i], row};
      place += count_ones(lanes);
    }
  });
  const bool last =
      Listing::number(block) + 1U == block.grid.x * block.grid.y && thread_id() == kThreads - 1;
  if (last) splits[block.grid.y] = place;
}

}  // namespace

void list_pairs(Executor& exec, const FoundSources& found, const PairLists& lists) {
  const int64_t num_lists = lists.splits.size() - 1;
  const int64_t most_ranges = ceil_div(kBlocks, num_lists);
  const int64_t warp_rows =
      ceil_div(found.rows, most_ranges * kThreads * kBatch) * kBatch * kWarpSize;
  const Extent blocks(blocks_for(found.rows, kWarps * warp_rows), static_cast<unsigned>(num_lists));
  const int64_t num_blocks = blocks.x * num_lists;
  const auto counts = exec.scratch<uint32_t>(num_blocks * (1 + kWarps));
  const Listing listing{found, warp_rows, counts.get() + num_blocks, counts.get()};
  exec.launch("count_pairs", kernel<count_pairs_kernel>(), {blocks, kThreads}, listing);
  exec.launch("write_pairs", kernel<write_pairs_kernel>(), {blocks, kThreads}, listing,
              static_cast<int2*>(lists.pairs.data()), lists.splits.data<int64_t>());
}

}  // namespace nearfield::gpu
