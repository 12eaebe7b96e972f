#pragma once

// The scan of a ball query. A warp loads 128 points into registers, and holds each of its queries
// against them. A ballot then places the hits in the order of their indices.

#include <cstdint>

#include "algorithms/search/ball_query.h"
#include "backends/cuda/warp.cuh"

namespace nearfield::gpu {

inline constexpr int kScanWarps = 4;
inline constexpr int kScanQueries = 8;

/// With `kPlain`, there are three coordinates and their L2 distance decides.
template <class T, class Index, bool kPlain>
__global__ void __launch_bounds__(kScanWarps* kWarpSize)
    scan_balls_kernel(const __grid_constant__ SearchProblem<T> problem,
                      const __grid_constant__ FixedRows<T> rows, ScanBudget budget,
                      int queries_per_warp) {
  constexpr int kHeld = 4;
  __shared__ Probe<T> all_probes[kScanWarps][kScanQueries];
  const int warp = warp_id();
  const int lane = lane_id();
  Probe<T>* probes = all_probes[warp];
  const int64_t first_query = (int64_t{blockIdx.x} * kScanWarps + warp) * queries_per_warp;
  const bool present = lane < queries_per_warp && first_query + lane < problem.queries.size;
  int32_t own_begin = -1;
  if (present) {
    probes[lane] = problem.probe(problem.queries.site(static_cast<int32_t>(first_query + lane)));
    if (is_finite(probes[lane].site.x) && probes[lane].begin < probes[lane].cutoff.end) {
      own_begin = probes[lane].begin;
    }
  }
  __syncwarp();
  const auto k = static_cast<int32_t>(smaller<int64_t>(rows.k, kLargest<int32_t>));
  int32_t own_found = 0;

  // Cloud by cloud, of which there is mostly one.
  for (unsigned waiting = __ballot_sync(kAllLanes, own_begin >= 0); waiting != 0;) {
    const Probe<T>& leader = probes[__ffs(static_cast<int>(waiting)) - 1];
    const int32_t begin = leader.begin;
    const int32_t end = leader.cutoff.end;
    const int32_t base = rows.index_base(leader);
    bool scanning = own_begin == begin;
    unsigned active = __ballot_sync(kAllLanes, scanning);
    waiting ^= active;
    const auto load = [&](int32_t at) -> Site<T> {
      if (at >= end) return {kNaN<T>, kNaN<T>, kNaN<T>, at};
      if (!kPlain) return problem.points.site(at);
      // The limit is finite, so a point that is not fails by itself.
      const T* point = problem.points.coordinates + (int64_t{3} * at);
      return {point[0], point[1], point[2], at};
    };
    Site<T> coming[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) coming[i] = load(begin + (i * kWarpSize) + lane);
    for (int32_t first = begin; first < end && active != 0; first += kHeld * kWarpSize) {
      Site<T> points[kHeld];
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        points[i] = coming[i];
        coming[i] = load(points[i].index + (kHeld * kWarpSize));
      }
#pragma unroll 1
      for (unsigned left = active; left != 0; left &= left - 1) {
        const int query = __ffs(static_cast<int>(left)) - 1;
        const Probe<T>& probe = probes[query];
        const Site<T> centre = probe.site;
        const T limit = probe.cutoff.limit;
        bool hits[kHeld];
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const Site<T>& point = points[i];
          T distance =
              distance_of(Metric::l2, point.x - centre.x, point.y - centre.y, point.z - centre.z);
          hits[i] = kPlain ? distance <= limit : problem.matches(probe, point, distance);
        }
        if (!__any_sync(kAllLanes, hits[0] || hits[1] || hits[2] || hits[3])) continue;
        int32_t found = __shfl_sync(kAllLanes, own_found, query);
        Index* row = static_cast<Index*>(rows.indices.data) + (centre.index * rows.k);
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const unsigned lanes = __ballot_sync(kAllLanes, hits[i]);
          const int32_t at = found + __popc(lanes & lower_lanes());
          if (hits[i] && at < k) row[at] = points[i].index - base;
          found += __popc(lanes);
        }
        if (lane == query) own_found = smaller(found, k);
      }
      const int32_t next = first + (kHeld * kWarpSize);
      if (scanning && own_found < k && next < end && !budget.allows(next - begin, own_found, k)) {
        own_found = FixedRows<T>::kUnfinished;
      }
      scanning = scanning && own_found >= 0 && own_found < k;
      active = __ballot_sync(kAllLanes, scanning);
    }
  }
  if (present) rows.scanned[first_query + lane] = own_found;
}

}  // namespace nearfield::gpu
