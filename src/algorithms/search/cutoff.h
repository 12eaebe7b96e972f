#pragma once

// Cuts a row without storing it: bisection finds the distance and index at which enough pairs
// remain. Each step walks the query's candidates once, and a row of n pairs takes about log n.

#include <cstdint>

#include "algorithms/search/problem.h"

namespace nearfield {

/// How keys fall on the two sides of a pivot.
struct Tally {
  int64_t count = 0;                    ///< Of those up to the pivot.
  uint64_t below = 0;                   ///< The largest of those.
  uint64_t above = kLargest<uint64_t>;  ///< The smallest of the others.

  NF_INLINE void add(uint64_t key, uint64_t pivot) {
    if (key <= pivot) {
      ++count;
      below = larger(below, key);
    } else {
      above = smaller(above, key);
    }
  }
};

/// Given `total` keys in [0, high], returns the tally at the smallest key that `wanted` do not
/// exceed; `tally_at(pivot)` goes through them. `wanted` is in [1, total].
template <class TallyAt>
NF_INLINE Tally bisect_keys(int64_t wanted, int64_t total, uint64_t high, TallyAt tally_at) {
  Tally enough{.count = total, .below = high};
  uint64_t low = 0;
  while (low < enough.below && enough.count > wanted) {
    const Tally tally = tally_at(low + ((enough.below - low) / 2));
    if (tally.count >= wanted) {
      enough = tally;
    } else {
      low = tally.above;
    }
  }
  return enough;
}

/// Tightens the probe until it keeps as many pairs as its row has slots, of which there are some.
/// `tally_of(probe, key_of, pivot)` tallies `key_of(distance, index)` over the pairs a probe keeps.
template <class T, class TallyOf>
NF_INLINE void cut_row(Probe<T>& probe, const Rows<T>& rows, TallyOf tally_of) {
  const int64_t found = rows.counts[probe.site.index];
  const int64_t slots = rows.slots(probe.site.index).size();
  const int64_t nearest = rows.nearest(found, slots);
  const auto last_index = static_cast<uint64_t>(probe.cutoff.end);

  const Tally within =
      bisect_keys(nearest, found, bits_of(probe.cutoff.limit), [&](uint64_t pivot) {
        return tally_of(probe, [](T distance, int32_t) { return bits_of(distance); }, pivot);
      });
  const T limit = from_bits<T>(within.below);
  probe.cutoff.limit = limit;

  if (within.count > nearest) {
    const auto tie_rank = [limit](T distance, int32_t index) {
      return distance < limit ? 0 : static_cast<uint64_t>(index) + 1;
    };
    const Tally ties = bisect_keys(nearest, within.count, last_index, [&](uint64_t pivot) {
      return tally_of(probe, tie_rank, pivot);
    });
    probe.cutoff.last_tie = static_cast<int32_t>(ties.below) - 1;
  }
  if (nearest > slots) {
    const Tally first = bisect_keys(slots, nearest, last_index, [&](uint64_t pivot) {
      return tally_of(probe, [](T, int32_t index) { return static_cast<uint64_t>(index); }, pivot);
    });
    probe.cutoff.end = static_cast<int32_t>(first.below) + 1;
  }
}

}  // namespace nearfield
