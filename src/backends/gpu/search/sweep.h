#pragma once

// The count and fill passes. A warp takes a few queries that follow each other in the index. It
// loads their candidates into registers once, and holds each query against them, 32 at a time. So
// all lanes work whatever the density, and rows are written in long pieces. `Match` is like
// SiteMatcher.

#include <cstdint>

#include "backends/gpu/search/sort_hits.h"

namespace nearfield::gpu {

inline constexpr int kSweepWarps = 4;

template <class Match>
struct CountPass {
  using Query = Match::Query;
  struct Shared {};

  int64_t* counts;

  struct Warp {
    const CountPass& pass;
    Match::Count found = 0;  // for this lane's query

    NF_DEVICE Warp(const CountPass& pass, Shared& /*shared*/) : pass(pass) {}

    NF_DEVICE bool begin(const Query& /*own*/) { return true; }
    NF_DEVICE unsigned admit(unsigned waiting) { return waiting; }

    template <int kCount, class Batch>
    NF_DEVICE void visit(int query, const Query& probe, const Batch& batch) {
      uint32_t hits = 0;
      typename Match::Hit hit;
#pragma unroll
      for (int k = 0; k < kCount; ++k) hits += batch.test(k, probe, hit) ? 1 : 0;
      hits = warp_sum(hits);
      if (lane_id() == query) found += hits;
    }

    NF_DEVICE void finish(unsigned admitted, const Query* probes) const {
      if (((admitted >> lane_id()) & 1U) != 0) pass.counts[probes[lane_id()].site.index] = found;
    }
  };
};

/// How a row gets filled.
enum class RowWay : uint8_t {
  empty,
  direct,    ///< As its pairs come.
  pooled,    ///< Cut and sorted in shared memory.
  unsorted,  ///< Like `direct`, and sorted later.
  streamed,  ///< Later, by a warp that keeps the nearest pairs so far in shared memory.
  narrowed,  ///< Later, once it is known which pairs stay.
};

template <class Match, class T>
NF_DEVICE RowWay way_of(const Rows<T>& rows, int64_t found, int64_t size) {
  if (size == 0) return RowWay::empty;
  if (size == found && rows.sort == Sort::none) return RowWay::direct;
  if (found <= Match::kPool) return RowWay::pooled;
  if (size == found) return RowWay::unsorted;
  constexpr int64_t kMostStreamed = 4 * kWarpSize;
  return rows.nearest(found, size) <= kMostStreamed ? RowWay::streamed : RowWay::narrowed;
}

/// Without `kArranges`, no row is cut or sorted.
template <class Match, bool kArranges>
struct FillPass {
  using T = Match::Value;
  using Query = Match::Query;
  using Hit = Match::Hit;
  static constexpr int kStage = Match::kHeld * kWarpSize;

  /// The stage for the hits of one batch, and then the pool.
  struct alignas(16) Shared {
    Packed<Hit> hits[kStage + (kArranges ? Match::kPool : 0)];
  };

  Rows<T> rows;
  int dim;
  int32_t* has_long_rows;  ///< Is set if some are left for later.

  struct Warp {
    const FillPass& pass;
    Packed<Hit>* hits;
    // Of this lane's query.
    int64_t next = 0;          // slot in its row
    int pooled = 0, size = 0;  // its pairs and its slots, if it goes through the pool
    int place = 0;             // of its next hit there, or 0

    NF_DEVICE Warp(const FillPass& pass, Shared& shared) : pass(pass), hits(shared.hits) {}

    NF_DEVICE bool begin(const Query& own) {
      next = pass.rows.splits[own.site.index];
      if constexpr (!kArranges) return true;
      const int64_t found = pass.rows.counts[own.site.index];
      const int64_t slots = pass.rows.slots(own.site.index).size();
      const RowWay way = way_of<Match>(pass.rows, found, slots);
      if (way == RowWay::pooled) {
        pooled = static_cast<int>(found);
        size = static_cast<int>(slots);
      }
      if (way > RowWay::pooled) *pass.has_long_rows = 1;
      return way != RowWay::empty && way <= RowWay::unsorted;
    }

    /// As many of the first queries as the pool has room for.
    NF_DEVICE unsigned admit(unsigned waiting) {
      if constexpr (!kArranges) return waiting;
      const bool waits = ((waiting >> lane_id()) & 1U) != 0;
      const int room = waits ? (pooled + kHitsAtOnce - 1) & -kHitsAtOnce : 0;
      const auto end = static_cast<int>(warp_prefix_sum(room));
      place = room > 0 ? kStage + end - room : 0;
      return ballot(waits && end <= Match::kPool);
    }

    template <int kCount, class Batch>
    NF_DEVICE void visit(int query, const Query& probe, const Batch& batch) {
      const int start = kArranges ? shuffle(place, query) : 0;
      int end = start;
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        Packed<Hit> hit;
        const bool kept = batch.test(k, probe, hit);
        const unsigned lanes = ballot(kept);
        if (kept) hits[end + count_ones(lanes & lower_lanes())] = hit;
        end += count_ones(lanes);
      }
      if (start > 0) {
        if (lane_id() == query) place = end;
        return;
      }
      sync_warp();
      const bool take_root = pass.rows.take_root && (!kArranges || pass.rows.sort == Sort::none);
      write_hits(pass.rows, hits, end, shuffle(next, query), pass.rows.index_base(probe), take_root,
                 pass.dim);
      if (lane_id() == query) next += end;
    }

    NF_DEVICE void finish(unsigned admitted, const Query* probes) const {
#pragma unroll 1
      for (unsigned left = kArranges ? admitted & ballot(pooled > 0) : 0; left != 0;
           left &= left - 1) {
        const int query = lowest_bit(left);
        Packed<Hit>* row = hits + shuffle(place - pooled, query);
        const int slots = shuffle(size, query);
        arrange_hits(pass.rows, row, shuffle(pooled, query), slots);
        write_hits(pass.rows, row, slots, shuffle(next, query), pass.rows.index_base(probes[query]),
                   pass.rows.take_root, pass.dim);
      }
    }
  };
};

/// Shows the candidates from `first` on, as many as the lanes can hold, to the queries in `group`.
template <int kCount, class Candidates, class Warp, class Match>
NF_DEVICE void visit_group(const Candidates& candidates, uint32_t first, unsigned group,
                           const typename Match::Query* probes, Warp& warp, const Match& match) {
  if constexpr (kCount > 1) {
    if (candidates.size() - first <= (kCount - 1) * kWarpSize) {
      visit_group<kCount - 1>(candidates, first, group, probes, warp, match);
      return;
    }
  }
  typename Match::template Batch<kCount> batch(match, candidates, first);
#pragma unroll 1
  while (group != 0) {
    const int query = highest_bit(group);
    group ^= 1U << query;
    const typename Match::Query probe = probes[query];
    batch.meet(probe);
    warp.template visit<kCount>(query, probe, batch);
  }
}

template <class Match, class Pass>
NF_DEVICE void sweep_kernel(Block<kSweepWarps * kWarpSize, Match::kResident> block,
                            const SearchProblem<typename Match::Value>& problem,
                            const typename Match::View& index, const Pass& pass, const Match& match,
                            int queries_per_warp) {
  NF_SHARED(all_probes, typename Match::Query[kSweepWarps][kWarpSize]);
  NF_SHARED(all_shared, typename Pass::Shared[kSweepWarps]);
  const int warp_in_block = warp_id();
  auto* probes = all_probes[warp_in_block];
  typename Pass::Warp warp(pass, all_shared[warp_in_block]);

  const int lane = lane_id();
  const int64_t first_slot = (int64_t{block.x} * kSweepWarps + warp_in_block) * queries_per_warp;
  bool active = lane < queries_per_warp && first_slot + lane < problem.queries.size;
  if (active) {
    const auto own = Match::query_at(problem, index, first_slot + lane);
    probes[lane] = own;
    active = warp.begin(own);
  }
  sync_warp();

  constexpr int kBatch = Match::kHeld * kWarpSize;
  for (unsigned waiting = ballot(active); waiting != 0;) {
    const unsigned admitted = warp.admit(waiting);
    visit_candidates<kBatch>(
        problem, index, first_slot, probes, admitted, [&](const auto& candidates, unsigned group) {
          for (uint32_t first = 0; first < candidates.size(); first += kBatch) {
            visit_group<Match::kHeld>(candidates, first, group, probes, warp, match);
          }
        });
    warp.finish(admitted, probes);
    waiting ^= admitted;
  }
}

}  // namespace nearfield::gpu
