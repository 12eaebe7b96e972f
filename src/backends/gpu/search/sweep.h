#pragma once

// The count and fill passes. A warp takes a few queries that follow each other in the index. It
// loads their candidates into registers once, and holds each query against them, 32 at a time. So
// all lanes work whatever the density, and rows are written in long pieces.

#include <cstdint>

#include "algorithms/search/row_order.h"
#include "backends/gpu/search/grid_candidates.h"
#include "backends/gpu/search/tree_candidates.h"

namespace nearfield::gpu {

inline constexpr int kSweepWarps = 4;

/// How many candidates a lane holds at most.
template <class T>
inline constexpr int kHeld = sizeof(T) == 4 ? 6 : 3;

/// Decides about pairs. With `kPlain`, one limit on the distance alone does.
template <class T, Metric kMetric, bool kPlain>
struct Matcher {
  T limit;  ///< For `kPlain`.
  bool exclude_coincident;

  NF_DEVICE bool operator()(const Probe<T>& probe, const Site<T>& point, T& distance) const {
    const T dx = point.x - probe.site.x;
    const T dy = point.y - probe.site.y;
    const T dz = point.z - probe.site.z;
    distance = distance_of(kMetric, dx, dy, dz);
    if constexpr (kPlain) return distance <= limit;
    const bool differs = !exclude_coincident | (dx != 0) | (dy != 0) | (dz != 0);
    return (distance <= probe.cutoff.limit) & (point.index >= probe.lowest) &
           (point.index < probe.cutoff.end) & (point.index != probe.excluded) & differs;
  }
};

template <class T>
struct CountPass {
  struct Shared {};

  int64_t* counts;

  struct Warp {
    const CountPass& pass;
    uint32_t found = 0;  // for this lane's query

    NF_DEVICE Warp(const CountPass& pass, Shared& /*shared*/) : pass(pass) {}

    NF_DEVICE bool begin(const Probe<T>& /*own*/) { return true; }

    template <int kCount, class Match>
    NF_DEVICE void visit(int query, const Probe<T>& probe, const Site<T> (&points)[kCount],
                         Match match) {
      uint32_t hits = 0;
      T distance;
#pragma unroll
      for (const Site<T>& point : points) hits += match(probe, point, distance) ? 1 : 0;
      hits = warp_sum(hits);
      if (lane_id() == query) found += hits;
    }

    NF_DEVICE void end(const Probe<T>& own) const { pass.counts[own.site.index] = found; }
  };
};

/// Writes one pair, with its root if the row is not going to be sorted.
template <class T>
NF_DEVICE void write_pair(const Rows<T>& rows, int64_t at, T distance, int32_t index) {
  rows.indices.set(at, index);
  if (rows.distances == nullptr) return;
  rows.distances[at] = rows.take_root && rows.sort == Sort::none ? std::sqrt(distance) : distance;
}

/// Fills the rows that are not cut.
template <class T>
struct FillPass {
  struct alignas(2 * sizeof(T)) Hit : Pair<T> {};
  struct Shared {
    Hit hits[kHeld<T> * kWarpSize];
  };

  Rows<T> rows;

  struct Warp {
    const Rows<T>& rows;
    Shared& shared;
    int64_t next = 0;  // slot in the row of this lane's query

    NF_DEVICE Warp(const FillPass& pass, Shared& shared) : rows(pass.rows), shared(shared) {}

    NF_DEVICE bool begin(const Probe<T>& own) {
      next = rows.splits[own.site.index];
      return !rows.may_cut || rows.slots(own.site.index).size() == rows.counts[own.site.index];
    }

    template <int kCount, class Match>
    NF_DEVICE void visit(int query, const Probe<T>& probe, const Site<T> (&points)[kCount],
                         Match match) {
      int total = 0;
#pragma unroll
      for (const Site<T>& point : points) {
        T distance;
        const bool hit = match(probe, point, distance);
        const unsigned lanes = ballot(hit);
        if (hit) shared.hits[total + count_ones(lanes & lower_lanes())] = {{distance, point.index}};
        total += count_ones(lanes);
      }
      sync_warp();
      const int64_t first = shuffle(next, query);
      const int32_t base = rows.index_base(probe);
#pragma unroll 1
      for (int i = lane_id(); i < total; i += kWarpSize) {
        const Hit hit = shared.hits[i];
        write_pair(rows, first + i, hit.distance, hit.index - base);
      }
      if (lane_id() == query) next += total;
      sync_warp();
    }

    NF_DEVICE void end(const Probe<T>& /*own*/) const {}
  };
};

/// Shows the candidates from `first` on, as many as the lanes can hold, to the queries in `group`.
template <int kCount, class Candidates, class T, class Warp, class Match>
NF_DEVICE void visit_group(const Candidates& candidates, uint32_t first, unsigned group,
                           const Probe<T>* probes, Warp& warp, Match match) {
  if constexpr (kCount > 1) {
    if (candidates.size() - first <= (kCount - 1) * kWarpSize) {
      visit_group<kCount - 1>(candidates, first, group, probes, warp, match);
      return;
    }
  }
  Site<T> points[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) points[k] = candidates[first + (k * kWarpSize) + lane_id()];
#pragma unroll 1
  while (group != 0) {
    const int query = highest_bit(group);
    group ^= 1U << query;
    const Probe<T> probe = probes[query];
    warp.visit(query, probe, points, match);
  }
}

template <class T, class View, class Match, class Pass>
NF_DEVICE void sweep_kernel(Block<kSweepWarps * kWarpSize, 8> block,
                            const SearchProblem<T>& problem, const View& index, const Pass& pass,
                            const Match& match, int queries_per_warp) {
  NF_SHARED(all_probes, Probe<T>[kSweepWarps][kWarpSize]);
  NF_SHARED(all_shared, typename Pass::Shared[kSweepWarps]);
  const int warp_in_block = warp_id();
  Probe<T>* probes = all_probes[warp_in_block];
  typename Pass::Warp warp(pass, all_shared[warp_in_block]);

  const int lane = lane_id();
  const int64_t first_slot = (int64_t{block.x} * kSweepWarps + warp_in_block) * queries_per_warp;
  bool active = lane < queries_per_warp && first_slot + lane < problem.queries.size;
  if (active) {
    const Probe<T> own = problem.probe(index.queries[first_slot + lane]);
    probes[lane] = own;
    active = warp.begin(own);
  }
  sync_warp();

  constexpr int kBatch = kHeld<T> * kWarpSize;
  visit_candidates<kBatch>(problem, index, first_slot, probes, ballot(active),
                           [&](const auto& candidates, unsigned group) {
                             for (uint32_t first = 0; first < candidates.size(); first += kBatch) {
                               visit_group<kHeld<T>>(candidates, first, group, probes, warp, match);
                             }
                           });
  if (active) warp.end(probes[lane]);
}

}  // namespace nearfield::gpu
