#pragma once

// A block picks among points that it holds in registers, with one barrier a pick.

#include <cstdint>
#include <type_traits>

#include "algorithms/sampling/problem.h"
#include "backends/cuda/warp.cuh"

namespace nearfield::gpu {

template <class T>
__device__ T warp_farthest(T distance) {
  // As signed integers, distances sort like their values, with the spent ones first.
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  return bits_as<T>(warp_max(bits_as<Bits>(distance)));
}

template <class T>
__device__ Claim<T> warp_best(const Claim<T>& claim) {
  const T distance = warp_farthest(claim.distance);
  return {distance, warp_min(claim.distance == distance ? claim.index : kLargest<int32_t>)};
}

/// Finds the best of the threads' claims. Each is a distance and a slot, whose index is only looked
/// up to break a tie.
template <class T>
class BlockBest {
 public:
  struct alignas(2 * sizeof(T)) Entry {
    T distance;
    int32_t slot;
  };
  /// Two sets, so that a thread may write the next while another still reads the last.
  using Shared = Entry[2][kWarpSize];

  __device__ explicit BlockBest(Shared& shared) : shared_(shared) {}

  /// No two slots have the same index.
  template <class IndexOf>
  __device__ Entry operator()(const Entry& own, IndexOf index_of) {
    Entry* entries = shared_[turn_ ^= 1];
    const unsigned winner = best_lane(own, true, index_of);
    if (((winner >> lane_id()) & 1U) != 0) entries[threadIdx.x / kWarpSize] = own;
    __syncthreads();
    const bool present = lane_id() < static_cast<int>(blockDim.x / kWarpSize);
    return entries[31 - __clz(best_lane(entries[present ? lane_id() : 0], present, index_of))];
  }

 private:
  /// As a mask.
  template <class IndexOf>
  __device__ static unsigned best_lane(const Entry& entry, bool present, IndexOf index_of) {
    const bool tied = warp_farthest(entry.distance) == entry.distance && present;
    const unsigned lanes = __ballot_sync(kAllLanes, tied);
    if ((lanes & (lanes - 1)) == 0) return lanes;
    const int32_t index = tied ? index_of(entry.slot) : kLargest<int32_t>;
    return __ballot_sync(kAllLanes, warp_min(index) == index && tied);
  }

  Shared& shared_;
  int turn_ = 0;
};

/// What fills a slot without a point.
template <class T>
__device__ Site<T> no_site(int32_t slot) {
  return {kNaN<T>, kNaN<T>, kNaN<T>, kLargest<int32_t> - slot};
}

/// Picks until `bound` beats the best claim, up to `limit` times, and returns how often. A thread
/// has the slots `threadIdx.x + i * blockDim.x` of `sites`, in rising order of index, and their
/// `distances`. Thread 0 calls `emit(count, slot)`. The first pick is `first_slot`, unless that is
/// -1.
template <class T, int kHeld, class Emit>
__device__ int32_t pick_greedily(const Site<T>* sites, T (&distances)[kHeld], Claim<T> bound,
                                 int32_t limit, int32_t first_slot, Emit emit) {
  __shared__ typename BlockBest<T>::Shared entries;
  BlockBest<T> block_best(entries);
  const auto own = static_cast<int32_t>(threadIdx.x);
  const auto step = static_cast<int32_t>(blockDim.x);
  Site<T> held[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held[i] = sites[own + (i * step)];

  int32_t count = 0;
  for (; count < limit; ++count) {
    typename BlockBest<T>::Entry bests[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) bests[i] = {distances[i], own + (i * step)};
#pragma unroll
    for (int gap = 1; gap < kHeld; gap *= 2) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (i % (2 * gap) == 0 && bests[i + gap].distance > bests[i].distance)
          bests[i] = bests[i + gap];
      }
    }
    const auto best = block_best(bests[0], [&](int32_t slot) { return sites[slot].index; });
    const int32_t slot = count == 0 && first_slot >= 0 ? first_slot : best.slot;
    const Site<T> picked = sites[slot];
    if (bound.beats({best.distance, picked.index})) break;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      distances[i] =
          std::fmin(distances[i], distance_of(Metric::l2, held[i].x - picked.x,
                                              held[i].y - picked.y, held[i].z - picked.z));
    }
    if ((slot & (step - 1)) == own) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (slot == own + (i * step)) distances[i] = Claim<T>::kSpent;
      }
    }
    if (own == 0) emit(count, slot);
  }
  return count;
}

/// A block to each cloud that fits its registers.
template <class T, int kHeld>
__global__ void __launch_bounds__(512)
    sample_small_kernel(const __grid_constant__ SampleProblem<T> problem) {
  Site<T>* sites = dynamic_shared<Site<T>>();
  const auto job = problem.job(blockIdx.x);
  const auto begin = static_cast<int32_t>(job.cloud.begin);
  T distances[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const auto slot = static_cast<int32_t>(threadIdx.x + (i * blockDim.x));
    sites[slot] = slot < job.cloud.size() ? problem.points.site(begin + slot) : no_site<T>(slot);
    sites[slot].index = slot;
    distances[i] = Claim<T>::first_distance(sites[slot]);
  }
  __syncthreads();
  const int32_t count =
      pick_greedily(sites, distances, Claim<T>{0}, job.m, job.start >= 0 ? job.start - begin : -1,
                    [&](int32_t at, int32_t slot) { problem.write(job, at, begin + slot); });
  problem.pad(job, count + threadIdx.x, blockDim.x);
}

/// A block to each cloud with many coordinates. Each pick goes through all points.
template <class T>
__global__ void __launch_bounds__(1024)
    sample_wide_kernel(const __grid_constant__ SampleProblem<T> problem, T* distances) {
  __shared__ typename BlockBest<T>::Shared entries;
  BlockBest<T> block_best(entries);
  const auto job = problem.job(blockIdx.x);
  const auto first = static_cast<int32_t>(job.cloud.begin + threadIdx.x);
  Site<T> picked{};
  int32_t count = 0;
  for (; count < job.m; ++count) {
    Claim<T> own{Claim<T>::kSpent, no_site<T>(threadIdx.x).index};
    for (int64_t at = first; at < job.cloud.end; at += blockDim.x) {
      const Site<T> site = problem.points.site(static_cast<int32_t>(at));
      if (count == 0) {
        distances[at] = Claim<T>::first_distance(site);
      } else {
        distances[at] = at == picked.index ? Claim<T>::kSpent
                                           : smaller(problem.distance(site, picked), distances[at]);
      }
      own.include({distances[at], site.index});
    }
    const auto best = block_best({own.distance, own.index}, [](int32_t index) { return index; });
    if (best.distance < 0) break;
    picked = problem.points.site(count == 0 && job.start >= 0 ? job.start : best.slot);
    if (threadIdx.x == 0) problem.write(job, count, picked.index);
  }
  problem.pad(job, count + threadIdx.x, blockDim.x);
}

}  // namespace nearfield::gpu
