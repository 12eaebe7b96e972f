#pragma once

// Quicksort without a branch on any key, for the pairs of one row. No two have the same index, so
// there are no equal keys.

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "algorithms/search/row_order.h"
#include "backends/cpu/search/candidates.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// All arrays must be followed by room for two vectors.
template <class T, Sort kSort>
class PairSorter {
 public:
  PairSorter(PairArrays<T> pairs, PairArrays<T> spare) : pairs_(pairs), spare_(spare) {}

  /// Puts the first `wanted` pairs of the order in their places. The others follow in any order.
  void sort(Range part, int64_t wanted) {  // NOLINT(misc-no-recursion)
    while (part.begin < wanted && part.size() > kShort) {
      const int64_t middle = partition(part);
      Range other{.begin = middle, .end = part.end};
      part.end = middle;
      // Only the shorter part takes a call, so the stack grows with the logarithm of the size.
      if (other.size() > part.size()) std::swap(part, other);
      sort(other, wanted);
    }
    if (part.begin < wanted) sort_by_rank(part);
  }

 private:
  using Index = LaneInt<T>;
  static constexpr int kShort = 4 * kLanes<T>;

  [[nodiscard]] Pair<T> pair_at(int64_t at) const {
    return {pairs_.distance[at], static_cast<int32_t>(pairs_.index[at])};
  }

  NF_INLINE static Vec<Index> plus_one_where(Vec<Index> holds, Vec<Index> values) {
    // Unsigned, since the lanes past a part's end hold anything.
    using Bits = Vec<std::make_unsigned_t<Index>>;
    const auto bits = reinterpret_cast<Bits>(values);
    // A comparison gives -1, or with AVX-512 a mask for the addition.
    if constexpr (kVectorBytes == 64) return reinterpret_cast<Vec<Index>>(holds ? bits + 1 : bits);
    return reinterpret_cast<Vec<Index>>(bits - reinterpret_cast<Bits>(holds));
  }

  /// Which lanes come after the other pair.
  [[nodiscard]] NF_INLINE static Vec<Index> after(Vec<T> distance, Vec<Index> index,
                                                  T other_distance, Index other_index) {
    if constexpr (kSort == Sort::index) {
      return index > other_index;
    } else {
      // Distances sort like their bits, and a higher index tips a tie.
      const auto bits = reinterpret_cast<Vec<Index>>(distance);
      return plus_one_where(index > other_index, bits) > bits_as<Index>(other_distance);
    }
  }

  /// The median of three pairs, at places that no pattern in the input is likely to follow.
  [[nodiscard]] Pair<T> pick_pivot(Range part) {
    const int64_t third = part.size() / 3;
    random_ = (random_ * 1664525U) + 1013904223U;
    const int64_t at = part.begin + ((third * random_) >> 32);
    Pair<T> low = pair_at(at);
    Pair<T> high = pair_at(at + third);
    const Pair<T> last = pair_at(at + (2 * third));
    if (comes_before(kSort, high, low)) std::swap(low, high);
    if (comes_before(kSort, last, low)) return low;
    return comes_before(kSort, last, high) ? last : high;
  }

  /// Returns where the pairs after the pivot start. Neither side is empty.
  int64_t partition(Range part) {
    constexpr int64_t kLongPart = 1 << 14;
    if (part.size() > kLongPart) allow_interruption();
    const Pair<T> pivot = pick_pivot(part);
    const PairArrays<T> pairs = pairs_;
    const PairArrays<T> spare = spare_;
    int64_t early = part.begin;
    int64_t late = 0;
    // The last vector stores past the part, into pairs that must stay.
    const Vec<T> next_distances = load(pairs.distance + part.end);
    const Vec<Index> next_indices = load(pairs.index + part.end);
    for (int64_t at = part.begin; at < part.end; at += kLanes<T>) {
      const Vec<T> distance = load(pairs.distance + at);
      const Vec<Index> index = load(pairs.index + at);
      const LaneMask present = (1U << smaller<int64_t>(part.end - at, kLanes<T>)) - 1;
      const LaneMask later = present & mask_of(after(distance, index, pivot.distance, pivot.index));
      store_selected(pairs.distance + early, distance, present ^ later);
      store_selected(pairs.index + early, index, present ^ later);
      store_selected(spare.distance + late, distance, later);
      store_selected(spare.index + late, index, later);
      early += count_lanes(present ^ later);
      late += count_lanes(later);
    }
    store(pairs.distance + part.end, next_distances);
    store(pairs.index + part.end, next_indices);
    take_from_spare({.begin = early, .end = part.end});
    return early;
  }

  /// A pair's place is the number of pairs before it.
  void sort_by_rank(Range part) {
    const PairArrays<T> pairs = pairs_.from(part.begin);
    const int64_t size = part.size();
    std::array<Index, kShort> ranks;
    for (int64_t at = 0; at < size; at += 2 * kLanes<T>) {
      const std::array distance{load(pairs.distance + at), load(pairs.distance + at + kLanes<T>)};
      const std::array index{load(pairs.index + at), load(pairs.index + at + kLanes<T>)};
      std::array<Vec<Index>, 2> rank{};
      for (int64_t other = 0; other < size; ++other) {
        NF_UNROLL
        for (int v = 0; v < 2; ++v) {
          rank[v] = plus_one_where(
              after(distance[v], index[v], pairs.distance[other], pairs.index[other]), rank[v]);
        }
      }
      store(&ranks[at], rank[0]);
      store(&ranks[at + kLanes<T>], rank[1]);
    }
    for (int64_t at = 0; at < size; ++at) {
      spare_.distance[ranks[at]] = pairs.distance[at];
      spare_.index[ranks[at]] = pairs.index[at];
    }
    take_from_spare(part);
  }

  void take_from_spare(Range part) {
    std::copy_n(spare_.distance, part.size(), pairs_.distance + part.begin);
    std::copy_n(spare_.index, part.size(), pairs_.index + part.begin);
  }

  PairArrays<T> pairs_;
  PairArrays<T> spare_;
  uint32_t random_ = 0;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
