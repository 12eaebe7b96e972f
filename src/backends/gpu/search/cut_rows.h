#pragma once

// Fills the rows that a cap or the capacity cuts, a warp to a row.

#include <cstdint>
#include <type_traits>

#include "algorithms/search/cutoff.h"
#include "algorithms/search/row_order.h"
#include "backends/gpu/search/sweep.h"

namespace nearfield::gpu {

inline constexpr int kCutWarps = 4;
inline constexpr int kCutQueriesPerWarp = 8;

/// The pairs in range of one query, which bisection goes through many times. A short row is kept
/// in shared memory, and a long one is found again each time.
template <class T, class View>
class RowPairs {
 public:
  static constexpr int kCacheSize = 512;

  NF_DEVICE RowPairs(const SearchProblem<T>& problem, const View& index, int64_t slot,
                     const Probe<T>& probe, int64_t count, Pair<T>* cache)
      : problem_(problem), index_(index), slot_(slot), cache_(cache) {
    if (count > kCacheSize) return;
    compact(probe, [&](int64_t at, const Pair<T>& pair) { cache[at] = pair; });
    cached_ = static_cast<int>(count);
    sync_warp();
  }

  /// Calls `visit(kept, pair)` in all lanes at once, until each pair has been in some lane.
  template <class Visit>
  NF_DEVICE void for_each(const Probe<T>& probe, Visit visit) const {
    for (int first = 0; first < cached_; first += kWarpSize) {
      const Pair<T> pair = cache_[smaller(first + lane_id(), cached_ - 1)];
      visit(first + lane_id() < cached_ && probe.keeps(pair.distance, pair.index), pair);
    }
    if (cached_ > 0) return;
    visit_candidates<kCacheSize>(
        problem_, index_, slot_, &probe, 1U, [&](const auto& candidates, unsigned) {
          for (uint32_t first = 0; first < candidates.size(); first += kWarpSize) {
            const Site<T> point = candidates[first + lane_id()];
            Pair<T> pair{0, point.index};
            const bool kept = problem_.matches(probe, point, pair.distance);
            visit(kept, pair);
          }
        });
  }

  /// Calls `put(number, pair)` for the pairs that the probe keeps, numbered from zero.
  template <class Put>
  NF_DEVICE void compact(const Probe<T>& probe, Put put) const {
    int64_t total = 0;
    for_each(probe, [&](bool kept, const Pair<T>& pair) {
      const unsigned lanes = ballot(kept);
      if (kept) put(total + count_ones(lanes & lower_lanes()), pair);
      total += count_ones(lanes);
    });
  }

  template <class KeyOf>
  NF_DEVICE Tally tally(const Probe<T>& probe, KeyOf key_of, uint64_t pivot) const {
    using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    Tally own;
    for_each(probe, [&](bool kept, const Pair<T>& pair) {
      if (kept) own.add(key_of(pair.distance, pair.index), pivot);
    });
    return {.count = warp_sum(static_cast<uint32_t>(own.count)),
            .below = warp_max(static_cast<Key>(own.below)),
            .above = ~warp_max(static_cast<Key>(~own.above))};
  }

 private:
  const SearchProblem<T>& problem_;
  const View& index_;
  int64_t slot_;
  const Pair<T>* cache_;
  int cached_ = 0;
};

template <class T, class View>
NF_DEVICE void cut_rows_kernel(Block<kCutWarps * kWarpSize> block, const SearchProblem<T>& problem,
                               const View& index, const Rows<T>& rows) {
  NF_SHARED(caches, Pair<T>[kCutWarps][RowPairs<T, View>::kCacheSize]);
  const int warp = warp_id();
  const int64_t first = (int64_t{block.x} * kCutWarps + warp) * kCutQueriesPerWarp;
  bool cut = false;
  if (lane_id() < kCutQueriesPerWarp && first + lane_id() < problem.queries.size) {
    const int32_t query = index.queries[first + lane_id()].index;
    const int64_t size = rows.slots(query).size();
    cut = size > 0 && size < rows.counts[query];
  }
  for (unsigned left = ballot(cut); left != 0; left &= left - 1) {
    const int64_t slot = first + lowest_bit(left);
    Probe<T> probe = problem.probe(index.queries[slot]);
    const RowPairs<T, View> pairs(problem, index, slot, probe, rows.counts[probe.site.index],
                                  caches[warp]);
    cut_row(probe, rows, [&](const Probe<T>& current, auto key_of, uint64_t pivot) {
      return pairs.tally(current, key_of, pivot);
    });
    const int64_t begin = rows.splits[probe.site.index];
    pairs.compact(probe, [&](int64_t at, const Pair<T>& pair) {
      write_pair(rows, begin + at, pair.distance, pair.index - rows.index_base(probe));
    });
    sync_warp();
  }
}

}  // namespace nearfield::gpu
