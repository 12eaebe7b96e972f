#pragma once

// The rows of a radius search that are to be cut or sorted, and too long for the pool of a sweep.

#include <cstdint>

#include "backends/gpu/search/sweep.h"

namespace nearfield::gpu {

inline constexpr int kCutWarps = 2;
inline constexpr int kCutQueriesPerWarp = 8;
inline constexpr int kSortThreads = 256;

/// Calls `visit(candidates)` until the query at `slot` has met all points that its probe might
/// keep. The probe may narrow meanwhile. An index that can put near points first has its own
/// version.
template <class T, class View, class Query, class Visit>
NF_DEVICE void visit_nearest_first(const SearchProblem<T>& problem, const View& index, int64_t slot,
                                   const Query& probe, Visit visit) {
  visit_candidates<16 * kWarpSize>(problem, index, slot, &probe, 1U,
                                   [&](const auto& candidates, unsigned) { visit(candidates); });
}

/// One warp and one query.
template <class Match>
class LongRow {
  using T = Match::Value;
  using Query = Match::Query;
  using Hit = Match::Hit;

 public:
  static constexpr int kRoom = (2 * Match::kPool) + kWarpSize;

  NF_DEVICE LongRow(const SearchProblem<T>& problem, const Match::View& index, const Rows<T>& rows,
                    const Match& match, int64_t slot, Packed<Hit>* hits)
      : problem_(problem),
        index_(index),
        rows_(rows),
        match_(match),
        slot_(slot),
        hits_(hits),
        probe_(Match::query_at(problem, index, slot)),
        slots_(rows.slots(probe_.site.index)) {}

  /// Unless it is `streamed`, the row is still to be sorted afterwards.
  NF_DEVICE void fill(bool streamed) {
    if (!streamed && fill_by_histogram()) return;
    const int64_t nearest = rows_.nearest(rows_.counts[probe_.site.index], slots_.size());
    if (nearest > Match::kPool) return narrow();
    stream(static_cast<int>(nearest), streamed ? rows_.take_root : takes_root_unsorted());
  }

 private:
  /// Hits pile up, and each sort drops all but the nearest and narrows the probe.
  NF_DEVICE void stream(int nearest, bool take_root) {
    const int full = nearest + larger(nearest, 2 * kWarpSize);
    int size = 0;
    int sorted = 0;
    visit_nearest_first(problem_, index_, slot_, probe_, [&](const auto& candidates) {
      for (uint32_t first = 0; first < candidates.size(); first += kWarpSize) {
        Packed<Hit> hit;
        size += append(test(candidates, first, probe_, hit), hit, size);
        const bool ends = first + kWarpSize >= candidates.size();
        if (size < (ends ? larger(nearest, sorted + 1) : full)) continue;
        sort_hits(hits_, size, Sort::distance);
        size = sorted = nearest;
        probe_.cutoff.stop_at(Sort::distance, hits_[size - 1].distance, hits_[size - 1].index);
      }
    });
    if (rows_.sort == Sort::index) sort_hits(hits_, nearest, Sort::index);
    write(hits_, static_cast<int>(slots_.size()), slots_.begin, take_root);
  }

  NF_DEVICE void narrow() {
    Match::narrow_to_row(problem_, index_, rows_, probe_,
                         [&](const Query& probe, auto visit) { for_each_hit(probe, visit); });
    if constexpr (!Match::kNarrowsProbes) return;
    int64_t next = slots_.begin;
    for_each_hit(probe_, [&](bool kept, const Packed<Hit>& hit) { pass_on(kept, hit, next); });
  }

  /// Calls `visit(kept, hit)` in all lanes at once.
  template <class Visit>
  NF_DEVICE void for_each_hit(const Query& probe, Visit visit) const {
    visit_nearest_first(problem_, index_, slot_, probe, [&](const auto& candidates) {
      for (uint32_t first = 0; first < candidates.size(); first += kWarpSize) {
        Packed<Hit> hit;
        const bool kept = test(candidates, first, probe, hit);
        visit(kept, hit);
      }
    });
  }

  /// A histogram of the distances finds the bar in which the row ends, and only the hits of that
  /// one are sorted. Declines if they are too many, or if the row is also cut by index.
  NF_DEVICE bool fill_by_histogram() {
    constexpr int kBars = kWarpSize * kWarpSize;
    static_assert(kBars * sizeof(uint32_t) <= kRoom * sizeof(Hit));
    const int64_t found = rows_.counts[probe_.site.index];
    const T scale = kBars / probe_.cutoff.limit;
    if (rows_.nearest(found, slots_.size()) != slots_.size() || found > kLargest<int32_t> ||
        !is_finite(scale)) {
      return false;
    }
    const auto bar_of = [scale](const Hit& hit) {
      return static_cast<int>(smaller(hit.distance * scale, T{kBars - 1}));
    };
    auto* heights = reinterpret_cast<uint32_t*>(hits_);
    for (int bar = lane_id(); bar < kBars; bar += kWarpSize) heights[bar] = 0;
    sync_warp();
    for_each_hit(probe_, [&](bool kept, const Hit& hit) {
      if (kept) SharedAtomics::add(heights + bar_of(hit), 1U);
    });
    sync_warp();
    int last = 0;
    uint32_t height = 0;
    for (uint32_t before = 0; last < kBars; last += kWarpSize) {
      const uint32_t own = heights[last + lane_id()];
      const uint32_t up_to = before + warp_prefix_sum(own);
      before = shuffle(up_to, kWarpSize - 1);
      if (before < slots_.size()) continue;
      const int lane = lowest_bit(ballot(up_to >= slots_.size()));
      height = shuffle(own, lane);
      last += lane;
      break;
    }
    sync_warp();
    if (height > 2 * Match::kPool) return false;

    probe_.cutoff.limit = smaller(static_cast<T>(last + 2) / scale, probe_.cutoff.limit);
    int64_t next = slots_.begin;
    int size = 0;
    for_each_hit(probe_, [&](bool kept, const Packed<Hit>& hit) {
      const int bar = kept ? bar_of(hit) : kBars;
      size += append(bar == last, hit, size);
      pass_on(bar < last, hit, next);
    });
    sort_hits(hits_, size, Sort::distance);
    write(hits_, static_cast<int>(slots_.end - next), next, takes_root_unsorted());
    return true;
  }

  [[nodiscard]] NF_DEVICE bool takes_root_unsorted() const {
    return rows_.take_root && rows_.sort == Sort::none;
  }

  /// Writes the lanes' hits from the slot `next` on, by way of the room's last places.
  NF_DEVICE void pass_on(bool kept, const Packed<Hit>& hit, int64_t& next) const {
    constexpr int kStage = kRoom - kWarpSize;
    const int size = append(kept, hit, kStage);
    write(hits_ + kStage, size, next, takes_root_unsorted());
    next += size;
  }

  template <class Candidates>
  NF_DEVICE bool test(const Candidates& candidates, uint32_t first, const Query& probe,
                      Hit& hit) const {
    typename Match::template Batch<1> batch(match_, candidates, first);
    batch.meet(probe);
    return batch.test(0, probe, hit) && probe.cutoff.admits(hit.distance, hit.index);
  }

  /// Returns how many lanes had one.
  NF_DEVICE int append(bool kept, const Packed<Hit>& hit, int size) const {
    const unsigned lanes = ballot(kept);
    if (kept) hits_[size + count_ones(lanes & lower_lanes())] = hit;
    return count_ones(lanes);
  }

  NF_DEVICE void write(const Packed<Hit>* hits, int size, int64_t first, bool take_root) const {
    sync_warp();
    write_hits(rows_, hits, size, first, rows_.index_base(probe_), take_root,
               static_cast<int>(problem_.points.dim));
  }

  const SearchProblem<T>& problem_;
  const Match::View& index_;
  const Rows<T>& rows_;
  const Match& match_;
  int64_t slot_;
  Packed<Hit>* hits_;
  Query probe_;
  Range slots_;
};

template <class Match, class T>
NF_DEVICE RowWay way_of_row(const Rows<T>& rows, int32_t query) {
  return way_of<Match>(rows, rows.counts[query], rows.slots(query).size());
}

template <class Match>
NF_DEVICE void cut_rows_kernel(Block<kCutWarps * kWarpSize> block,
                               const SearchProblem<typename Match::Value>& problem,
                               const typename Match::View& index,
                               const Rows<typename Match::Value>& rows, const Match& match,
                               const int32_t* has_long_rows) {
  struct alignas(16) Room {
    Packed<typename Match::Hit> hits[LongRow<Match>::kRoom];
  };
  NF_SHARED(rooms, Room[kCutWarps]);
  if (*has_long_rows == 0) return;
  const int warp = warp_id();
  const int64_t first = (int64_t{block.x} * kCutWarps + warp) * kCutQueriesPerWarp;
  RowWay way = RowWay::empty;
  if (lane_id() < kCutQueriesPerWarp && first + lane_id() < problem.queries.size) {
    way = way_of_row<Match>(rows, index.queries[first + lane_id()].index);
  }
  const unsigned streamed = ballot(way == RowWay::streamed);
  for (unsigned left = ballot(way >= RowWay::streamed); left != 0; left &= left - 1) {
    LongRow<Match> row(problem, index, rows, match, first + lowest_bit(left), rooms[warp].hits);
    row.fill(((streamed >> lowest_bit(left)) & 1U) != 0);
    sync_warp();
  }
}

/// Sorts a filled row in place and takes the roots. It goes through `buffer` if it fits.
template <class Row, int kBufferSize>
NF_DEVICE void sort_row(const Row& row, Packed<typename Row::Item> (&buffer)[kBufferSize]) {
  using Hit = Row::Item;
  const auto size = static_cast<uint32_t>(row.slots.size());
  const bool fits = size <= kBufferSize;
  if (fits) {
    for (uint32_t i = thread_id(); i < size; i += kSortThreads) buffer[i] = {row.get(i)};
    sync_block();
    bitonic_sort<kSortThreads>(SharedRow<Hit>{buffer}, size, row.order);
  } else {
    bitonic_sort<kSortThreads>(row, size, row.order);
  }
  for (uint32_t i = thread_id(); i < size; i += kSortThreads) {
    Hit hit = fits ? Hit{buffer[i]} : row.get(i);
    if (row.rows->take_root) hit.distance = std::sqrt(hit.distance);
    row.set(i, hit);
  }
}

/// Each thread looks at one row. A block's rows lie far apart, since long rows come in runs.
template <class Match>
NF_DEVICE void sort_rows_kernel(Block<kSortThreads> block,
                                const SearchProblem<typename Match::Value>& problem,
                                const typename Match::View& index,
                                const Rows<typename Match::Value>& rows,
                                const int32_t* has_long_rows) {
  using Hit = Packed<typename Match::Hit>;
  NF_SHARED(buffer, Hit[(32 << 10) / sizeof(Hit)]);
  NF_SHARED(long_rows, int32_t[kSortThreads]);
  NF_SHARED(num_long_rows, int);
  if (*has_long_rows == 0) return;
  if (thread_id() == 0) num_long_rows = 0;
  sync_block();
  const int64_t query = (int64_t{thread_id()} * block.grid.x) + block.x;
  if (query < problem.queries.size) {
    const RowWay way = way_of_row<Match>(rows, static_cast<int32_t>(query));
    if (way == RowWay::unsorted || way == RowWay::narrowed) {
      long_rows[SharedAtomics::add(&num_long_rows, 1)] = static_cast<int32_t>(query);
    }
  }
  sync_block();
  for (int i = 0; i < num_long_rows; ++i) {
    sort_row(Match::row_of(problem, index, rows, problem.probe({0, 0, 0, long_rows[i]})), buffer);
    sync_block();
  }
}

}  // namespace nearfield::gpu
