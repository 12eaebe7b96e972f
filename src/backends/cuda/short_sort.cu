// A stable radix sort in one cooperative launch, for arrays that fit into the device's registers.

#include <cooperative_groups.h>

#include "backends/cuda/short_sort.cuh"
#include "backends/gpu/sort/digit_ranks.h"

namespace nearfield::gpu {
namespace {

constexpr int kWarps = 32;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kMostItems = 4;        // of a thread
constexpr int kQuads = kDigits / 4;  // a thread adds up four digits' counts at once
constexpr int kSlices = kThreads / kQuads;

struct Arrays {
  uint32_t* keys;
  int32_t* values;
};

/// From the counts of all blocks, where this block's first item of each digit goes.
__device__ void find_starts(const uint16_t* block_counts, uint32_t (&starts)[kDigits]) {
  __shared__ uint32_t totals[kDigits];
  __shared__ uint32_t warp_totals[kDigits / kWarpSize];
  if (threadIdx.x < kDigits) totals[threadIdx.x] = starts[threadIdx.x] = 0;
  const unsigned quad = threadIdx.x % kQuads;
  uint32_t all[4]{};
  uint32_t before[4]{};
#pragma unroll 9  // which covers 144 multiprocessors
  for (unsigned block = threadIdx.x / kQuads; block < gridDim.x; block += kSlices) {
    const ushort4 four =
        __ldcg(reinterpret_cast<const ushort4*>(block_counts) + (block * kQuads) + quad);
    const uint32_t counts[]{four.x, four.y, four.z, four.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      all[i] += counts[i];
      before[i] += block < blockIdx.x ? counts[i] : 0;
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (all[i] > 0) atomicAdd(&totals[(4 * quad) + i], all[i]);
    if (before[i] > 0) atomicAdd(&starts[(4 * quad) + i], before[i]);
  }
  __syncthreads();
  const int warp = warp_id();
  if (threadIdx.x < kDigits) {
    const uint32_t through = warp_prefix_sum(totals[threadIdx.x]);
    starts[threadIdx.x] += through - totals[threadIdx.x];
    if (lane_id() == kWarpSize - 1) warp_totals[warp] = through;
  }
  __syncthreads();
  if (threadIdx.x < kDigits) {
    for (int other = 0; other < warp; ++other) starts[threadIdx.x] += warp_totals[other];
  }
  __syncthreads();
}

/// Each pass moves the items to the other arrays. A warp has `items` times 32 consecutive ones.
__global__ void __launch_bounds__(kThreads)
    short_sort_kernel(Arrays from, Arrays to, int count, int items, int bits,
                      uint16_t* block_counts) {
  __shared__ DigitCounts<kWarps> counts;
  __shared__ uint32_t starts[kDigits];
  const auto everyone = cooperative_groups::this_grid();
  const uint16_t (&own_counts)[kDigits] = counts.counts[warp_id()];
  const int first =
      (((static_cast<int>(blockIdx.x) * kWarps) + warp_id()) * items * kWarpSize) + lane_id();
  const auto valid = [&](int i) { return i < items && first + (i * kWarpSize) < count; };
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    if (shift > 0) everyone.sync();
    uint32_t keys[kMostItems];
    int32_t values[kMostItems];
#pragma unroll
    for (int i = 0; i < kMostItems; ++i) {
      keys[i] = valid(i) ? __ldcg(from.keys + first + (i * kWarpSize)) : 0;
      values[i] = valid(i) ? __ldcg(from.values + first + (i * kWarpSize)) : 0;
    }
    const auto digit_of = [&](int i) { return (keys[i] >> shift) % kDigits; };
    uint32_t ranks[kMostItems];
    counts.rank(items, digit_of, valid, ranks);
    __syncthreads();
    if (threadIdx.x < kDigits) {
      block_counts[(blockIdx.x * kDigits) + threadIdx.x] = counts.add_up(threadIdx.x);
    }
    everyone.sync();
    find_starts(block_counts, starts);
#pragma unroll
    for (int i = 0; i < kMostItems; ++i) {
      if (!valid(i)) break;
      const uint32_t place = starts[digit_of(i)] + own_counts[digit_of(i)] + ranks[i];
      to.keys[place] = keys[i];
      to.values[place] = values[i];
    }
    const Arrays emptied = from;
    from = to;
    to = emptied;
  }
}

}  // namespace

void ShortSortExecutor::sort_by_key(Scratch<uint32_t>& keys, Scratch<int32_t>& values,
                                    int64_t count, int bits) {
  if (count < 2 || bits == 0) return;
  const int64_t items = ceil_div(count, kThreads * processors());
  if (items <= kMostItems) {
    const unsigned blocks = blocks_for(count, items * kThreads);
    auto other_keys = scratch<uint32_t>(count);
    auto other_values = scratch<int32_t>(count);
    const auto block_counts = scratch<uint16_t>(blocks * kDigits);
    if (launch_together("short_sort", short_sort_kernel, {blocks, kThreads},
                        {keys.get(), values.get()}, {other_keys.get(), other_values.get()},
                        static_cast<int>(count), static_cast<int>(items), bits,
                        block_counts.get())) {
      if (ceil_div(bits, kDigitBits) % 2 == 0) return;
      keys.swap(other_keys);
      values.swap(other_values);
      return;
    }
  }
  Executor::sort_by_key(keys, values, count, bits);
}

}  // namespace nearfield::gpu
