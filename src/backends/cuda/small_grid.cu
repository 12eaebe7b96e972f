// Builds the grid of a small cloud in one launch. The general way takes ten, and at this size the
// host needs longer to queue them than the device to run the whole search. It is a counting sort,
// with a thread to each point and each bucket, and gives the same order.

#include <cooperative_groups.h>

#include <optional>

#include <cstdint>

#include "backends/gpu/together.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {
namespace {

constexpr int kSmallGridThreads = 512;

template <class T>
struct SmallSort {
  Clouds<T> clouds;
  GridHash<T> hash;
  Site<T>* sites;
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

template <class T>
__global__ void __launch_bounds__(kSmallGridThreads)
    small_sort_kernel(const __grid_constant__ SmallSort<T> job) {
  const auto everyone = cooperative_groups::this_grid();
  const uint32_t own = (blockIdx.x * kSmallGridThreads) + threadIdx.x;
  const auto index = static_cast<int32_t>(own);
  const bool has_point = index < job.clouds.size;
  const bool has_bucket = own < job.hash.num_buckets();
  const Site<T> site = has_point ? job.clouds.site(index) : Site<T>{};
  const uint32_t bucket = has_point ? job.hash.bucket_of(site, job.clouds.cloud_of(index)) : 0;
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
  if (own < GridHash<T>::kWrappedStarts)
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
  job.sites[position] = site;
  job.buckets[position] = bucket;
}

template <class T>
unsigned small_grid_blocks(const Clouds<T>& clouds, const GridHash<T>& hash) {
  return blocks_for(larger<int64_t>(clouds.size, hash.num_buckets()), kSmallGridThreads);
}

}  // namespace

/// Gives nothing unless all blocks can run at once. That also bounds the quadratic work within a
/// crowded bucket.
template <class T>
std::optional<Grid<T>> build_small_grid(Executor& exec, const SearchProblem<T>& problem) {
  const auto hash = GridHash<T>::of(problem);
  const int most = smaller(exec.processors(), kSmallGridThreads);
  if (small_grid_blocks(problem.queries, hash) > most) return {};
  bool launched = true;
  const auto sort = [&](const Clouds<T>& clouds) {
    const BucketedSites<T> sorted{exec.scratch<Site<T>>(clouds.size),
                                  exec.scratch<uint32_t>(clouds.size)};
    const unsigned blocks = small_grid_blocks(clouds, hash);
    const auto starts = exec.scratch<uint32_t>(hash.num_buckets() + GridHash<T>::kWrappedStarts);
    const auto block_sizes = exec.scratch<uint32_t>(blocks);
    const auto unordered = exec.scratch<int32_t>(clouds.size);
    const SmallSort<T> job{clouds,
                           hash,
                           sorted.sites.get(),
                           sorted.buckets.get(),
                           starts.get(),
                           block_sizes.get(),
                           unordered.get()};
    launched = launched && exec.launch_together("small_sort", small_sort_kernel<T>,
                                                {blocks, kSmallGridThreads}, job);
    return std::pair(sorted, starts);
  };
  const auto [points, starts] = sort(problem.points);
  const auto queries = problem.self ? points : sort(problem.queries).first;
  if (!launched) return {};
  return Grid<T>::of(problem, points, queries, starts);
}

template std::optional<Grid<float>> build_small_grid(Executor&, const SearchProblem<float>&);
template std::optional<Grid<double>> build_small_grid(Executor&, const SearchProblem<double>&);

}  // namespace nearfield::gpu
