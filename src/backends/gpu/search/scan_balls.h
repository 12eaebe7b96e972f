#pragma once

// The scan of a ball query. A warp loads 128 points into registers, and holds each of its queries
// against them. That leaves four words of hits for a query, which four lanes then write out.

#include <cstdint>

#include "algorithms/search/ball_query.h"
#include "backends/gpu/warp.h"

namespace nearfield::gpu {

inline constexpr int kScanWarps = 4;
inline constexpr int kScanQueries = 8;
inline constexpr int kScanHeld = 4;

/// For any number of coordinates: the distances of `count` queries to this lane's points from
/// `first` on. A point's row is read once for all of them, since lanes share no line of it.
template <class T>
NF_DEVICE void scan_distances(const SearchProblem<T>& problem, int64_t first_query, int count,
                              int32_t first, int32_t end, T (&distances)[kScanQueries][kScanHeld]) {
  bool usable[kScanHeld];
  const T* points[kScanHeld];
#pragma unroll
  for (int i = 0; i < kScanHeld; ++i) {
    const int32_t at = first + (i * kWarpSize) + lane_id();
    usable[i] = at < end;
    points[i] = problem.points.row(smaller(at, end - 1));
  }
#pragma unroll 1
  for (int64_t axis = 0; axis < problem.points.dim; ++axis) {
    T own[kScanHeld];
#pragma unroll
    for (int i = 0; i < kScanHeld; ++i) usable[i] &= is_finite(own[i] = points[i][axis]);
#pragma unroll
    for (int query = 0; query < kScanQueries; ++query) {
      if (query >= count) break;
      const T centre = problem.queries.row(first_query + query)[axis];
#pragma unroll
      for (int i = 0; i < kScanHeld; ++i)
        distances[query][i] = extend_distance(problem.metric, distances[query][i], own[i] - centre);
    }
  }
#pragma unroll
  for (auto& row : distances) {
#pragma unroll
    for (int i = 0; i < kScanHeld; ++i) row[i] = usable[i] ? row[i] : kNaN<T>;
  }
}

/// With `kPlain`, there are three coordinates and their L2 distance decides.
template <class T, class Index, bool kPlain>
NF_DEVICE void scan_balls_kernel(Block<kScanWarps * kWarpSize> block,
                                 const SearchProblem<T>& problem, const FixedRows<T>& rows,
                                 ScanBudget budget, int queries_per_warp) {
  constexpr int kHeld = kScanHeld;
  NF_SHARED(all_probes, Probe<T>[kScanWarps][kScanQueries]);
  static_assert(kHeld * kScanQueries == kWarpSize);
  NF_SHARED(all_hits, uint4[kScanWarps][kScanQueries]);
  const int warp = warp_id();
  const int lane = lane_id();
  Probe<T>* probes = all_probes[warp];
  const int64_t first_query = (int64_t{block.x} * kScanWarps + warp) * queries_per_warp;
  const int own_query = lane / kHeld;
  const int own_word = lane % kHeld;
  const bool present =
      own_query < queries_per_warp && first_query + own_query < problem.queries.size;
  int32_t own_begin = -1;
  if (present) {
    const Probe<T> probe =
        problem.probe(problem.queries.site(static_cast<int32_t>(first_query + own_query)));
    if (own_word == 0) probes[own_query] = probe;
    if (is_finite(probe.site.x) && probe.begin < probe.cutoff.end) own_begin = probe.begin;
  }
  sync_warp();
  const auto k = static_cast<int32_t>(smaller<int64_t>(rows.k, kLargest<int32_t>));
  Index* row = static_cast<Index*>(rows.indices.data) + ((first_query + own_query) * rows.k);
  int32_t found = 0;

  // Cloud by cloud, of which there is mostly one.
  for (unsigned waiting = ballot(own_begin >= 0); waiting != 0;) {
    const Probe<T>& leader = probes[(lowest_bit(waiting)) / kHeld];
    const int32_t begin = leader.begin;
    const int32_t end = leader.cutoff.end;
    const int32_t base = rows.index_base(leader);
    bool scanning = own_begin == begin;
    unsigned active = ballot(scanning);
    waiting ^= active;
    const auto load = [&](int32_t at) -> Site<T> {
      if (!kPlain || at >= end) return {kNaN<T>, kNaN<T>, kNaN<T>, at};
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
      T distances[kScanQueries][kHeld]{};
      if constexpr (!kPlain)
        scan_distances(problem, first_query, (highest_bit(active) / kHeld) + 1, first, end,
                       distances);
#pragma unroll
      for (int query = 0; query < kScanQueries; ++query) {
        if (((active >> (query * kHeld)) & 1U) == 0) continue;
        const Probe<T>& probe = probes[query];
        const Site<T> centre = probe.site;
        const T limit = probe.cutoff.limit;
        unsigned hits[kHeld];
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const Site<T>& point = points[i];
          const T distance =
              distance_of(Metric::l2, point.x - centre.x, point.y - centre.y, point.z - centre.z);
          hits[i] = ballot(kPlain ? distance <= limit
                                  : problem.keeps(probe, distances[query][i], point.index));
        }
        if (lane == 0) all_hits[warp][query] = {hits[0], hits[1], hits[2], hits[3]};
      }
      sync_warp();
      const uint4 words = scanning ? all_hits[warp][own_query] : uint4{};
      sync_warp();
      const unsigned hits[kHeld]{words.x, words.y, words.z, words.w};
      unsigned left = 0;
      int32_t at = 0;
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (i == own_word) left = hits[i], at = found;
        found += count_ones(hits[i]);
      }
      found = smaller(found, k);
      for (; left != 0 && at < k; left &= left - 1) {
        row[at++] = first - base + (own_word * kWarpSize) + lowest_bit(left);
      }
      const int32_t next = first + (kHeld * kWarpSize);
      if (scanning && found < k && next < end && !budget.allows(next - begin, found, k)) {
        found = FixedRows<T>::kUnfinished;
      }
      scanning = scanning && found >= 0 && found < k;
      active = ballot(scanning);
    }
  }
  sync_warp();
  if (!present) return;
  if (own_word == 0) rows.scanned[first_query + own_query] = found;
  if (found >= 0) pad_ball(problem, rows, first_query + own_query, found, own_word, kHeld);
}

}  // namespace nearfield::gpu
