#pragma once

#include <cstdint>

#include "algorithms/search/cutoff.h"
#include "algorithms/search/row_order.h"
#include "backends/gpu/search/grid_candidates.h"
#include "backends/gpu/search/tree_candidates.h"

namespace nearfield::gpu {

/// What besides one limit on the L2 distance decides about a pair.
enum class Screen : uint8_t {
  nothing,
  index,  ///< And a limit for each query.
  all,    ///< Also the metric and coincidence.
};

/// What the kernels of a radius search need to know of its pairs, in a search without a box.
template <class T, class Index, Screen kScreen>
struct SiteMatcher {
  using Value = T;
  using View = Index;
  using Query = Probe<T>;
  using Hit = Pair<T>;
  using Count = uint32_t;

  /// How many candidates a lane holds at most.
  static constexpr int kHeld = sizeof(T) == 4 ? 6 : 3;
  /// How many hits a warp has room for, to put them in order.
  static constexpr int kPool = sizeof(T) == 4 ? 384 : 256;
  static constexpr int kResident = 8;

  /// Whether `narrow_to_row` leaves the row to its caller.
  static constexpr bool kNarrowsProbes = true;

  T limit;  ///< For `Screen::nothing`.
  Metric metric;
  bool exclude_coincident;

  NF_DEVICE static Query query_at(const SearchProblem<T>& problem, const View& index,
                                  int64_t slot) {
    return problem.probe(index.queries[slot]);
  }

  NF_DEVICE static StoredRow<T> row_of(const SearchProblem<T>& problem, const View& /*index*/,
                                       const Rows<T>& rows, const Probe<T>& probe) {
    return StoredRow<T>::of(problem, rows, probe, rows.slots(probe.site.index));
  }

  /// Some candidates in each lane.
  template <int kCount>
  class Batch {
   public:
    template <class Candidates>
    NF_DEVICE Batch(const SiteMatcher& match, const Candidates& candidates, uint32_t first)
        : match_(match) {
#pragma unroll
      for (int k = 0; k < kCount; ++k) points_[k] = candidates[first + (k * kWarpSize) + lane_id()];
    }

    /// Comes before the tests of each query.
    NF_DEVICE void meet(const Query& /*probe*/) {}

    /// Sets the hit. Among equal distances, it does not heed a cut.
    NF_DEVICE bool test(int k, const Query& probe, Hit& hit) const {
      const Site<T>& point = points_[k];
      const T dx = point.x - probe.site.x;
      const T dy = point.y - probe.site.y;
      const T dz = point.z - probe.site.z;
      hit = {distance_of(kScreen == Screen::all ? match_.metric : Metric::l2, dx, dy, dz),
             point.index};
      if constexpr (kScreen == Screen::nothing) return hit.distance <= match_.limit;
      const bool differs = kScreen != Screen::all ||
                           (!match_.exclude_coincident | (dx != 0) | (dy != 0) | (dz != 0));
      return (hit.distance <= probe.cutoff.limit) & (point.index >= probe.lowest) &
             (point.index < probe.cutoff.end) & (point.index != probe.excluded) & differs;
    }

   private:
    const SiteMatcher& match_;
    Site<T> points_[kCount];
  };

  /// Narrows the probe to the pairs that a cut row keeps, however many those are.
  /// `for_each_hit(probe, visit)` calls `visit(kept, hit)` in all lanes at once.
  template <class ForEachHit>
  NF_DEVICE static void narrow_to_row(const SearchProblem<T>& /*problem*/, const View& /*index*/,
                                      const Rows<T>& rows, Query& probe, ForEachHit for_each_hit) {
    using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    cut_row(probe, rows, [&](const Probe<T>& current, auto key_of, uint64_t pivot) {
      Tally own;
      for_each_hit(current, [&](bool kept, const Hit& hit) {
        if (kept) own.add(key_of(hit.distance, hit.index), pivot);
      });
      return Tally{.count = warp_sum(static_cast<uint32_t>(own.count)),
                   .below = warp_max(static_cast<Key>(own.below)),
                   .above = ~warp_max(static_cast<Key>(~own.above))};
    });
  }
};

}  // namespace nearfield::gpu
