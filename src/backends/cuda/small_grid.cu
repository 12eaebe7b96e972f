// Builds the grid of a small cloud in one launch. The general way takes ten, and at this size the
// host needs longer to queue them than the device to run the whole search. It is a counting sort,
// with a thread to each point and each bucket, and gives the same order.

#include <cooperative_groups.h>

#include <optional>

#include <cstdint>

#include "algorithms/periodic/cell_list.h"
#include "backends/gpu/together.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {
namespace {

constexpr int kSmallGridThreads = 512;

template <class Places>
struct SmallSort : Places {
  uint32_t* buckets;
  uint32_t* starts;
  uint32_t* block_sizes;  ///< How many points lie in the buckets of each block.
  int32_t* unordered;     ///< The points by bucket, in any order within one.
};

/// The sum of `value` over the block's earlier threads, plus that of `extra` over all of them.
__device__ uint32_t block_offset(uint32_t value, uint32_t extra) {
  constexpr int kWarps = kSmallGridThreads / kWarpSize;
  __shared__ uint2 warp_totals[kWarps];
  const int warp = warp_id();
  const uint32_t inclusive = warp_prefix_sum(value);
  extra = warp_sum(extra);
  if (lane_id() == kWarpSize - 1) warp_totals[warp] = {inclusive, extra};
  __syncthreads();
  const uint2 other = lane_id() < kWarps ? warp_totals[lane_id()] : uint2{};
  return inclusive - value + warp_sum((lane_id() < warp ? other.x : 0) + other.y);
}

template <class Places>
__global__ void __launch_bounds__(kSmallGridThreads)
    small_sort_kernel(const __grid_constant__ SmallSort<Places> job) {
  const auto everyone = cooperative_groups::this_grid();
  const uint32_t own = (blockIdx.x * kSmallGridThreads) + threadIdx.x;
  const auto index = static_cast<int32_t>(own);
  const bool has_point = index < job.clouds.size;
  const bool has_bucket = own < job.hash.num_buckets();
  const uint32_t bucket = has_point ? job.bucket_of(index) : 0;
  if (has_bucket) job.starts[own] = 0;
  if (own < gridDim.x) job.block_sizes[own] = 0;
  everyone.sync();

  uint32_t arrival = 0;
  if (has_point) {
    arrival = atomicAdd(job.starts + bucket, 1);
    atomicAdd(job.block_sizes + (bucket / kSmallGridThreads), 1);
  }
  everyone.sync();

  const uint32_t start = block_offset(has_bucket ? job.starts[own] : 0,
                                      threadIdx.x < blockIdx.x ? job.block_sizes[threadIdx.x] : 0);
  if (has_bucket) job.starts[own] = start;
  if (own < job.hash.kWrappedStarts)
    job.starts[job.hash.num_buckets() + own] = job.clouds.size + start;
  everyone.sync();

  const Run peers{job.starts[bucket], job.starts[bucket + 1]};
  if (has_point) job.unordered[peers.begin + arrival] = index;
  everyone.sync();

  if (!has_point) return;
  uint32_t position = peers.begin;
#pragma unroll 8
  for (uint32_t at = peers.begin; at < peers.end; ++at)
    position += job.unordered[at] < index ? 1 : 0;
  job.put(position, index);
  job.buckets[position] = bucket;
}

}  // namespace

/// Gives nothing unless all blocks can run at once. That also bounds the quadratic work within a
/// crowded bucket.
template <class Places>
std::optional<Buckets> sort_few_by_bucket(Executor& exec, const Places& places) {
  const int32_t size = places.clouds.size;
  const uint32_t num_buckets = places.hash.num_buckets();
  const unsigned blocks = blocks_for(larger<int64_t>(size, num_buckets), kSmallGridThreads);
  if (blocks > smaller(exec.processors(), kSmallGridThreads)) return {};
  const Buckets buckets{exec.scratch<uint32_t>(size),
                        exec.scratch<uint32_t>(num_buckets + places.hash.kWrappedStarts)};
  const auto block_sizes = exec.scratch<uint32_t>(blocks);
  const auto unordered = exec.scratch<int32_t>(size);
  const SmallSort<Places> job{places, buckets.sorted.get(), buckets.starts.get(), block_sizes.get(),
                              unordered.get()};
  if (!exec.launch_together("small_sort", small_sort_kernel<Places>, {blocks, kSmallGridThreads},
                            job))
    return {};
  return buckets;
}

template std::optional<Buckets> sort_few_by_bucket(Executor&, const GridPlaces<float>&);
template std::optional<Buckets> sort_few_by_bucket(Executor&, const GridPlaces<double>&);
template std::optional<Buckets> sort_few_by_bucket(Executor&, const BinPlaces<float>&);
template std::optional<Buckets> sort_few_by_bucket(Executor&, const BinPlaces<double>&);

}  // namespace nearfield::gpu
