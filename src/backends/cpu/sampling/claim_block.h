#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/sampling/problem.h"
#include "backends/cpu/search/lanes.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// The claims of a node's children, or of a leaf's points. There are at most 64.
template <class T, int kSize>
struct ClaimBlock {
  std::array<T, kSize> distance;
  std::array<int32_t, kSize> index;

  [[nodiscard]] NF_INLINE Claim<T> get(int at) const { return {distance[at], index[at]}; }

  NF_INLINE void set(int at, const Claim<T>& claim) {
    distance[at] = claim.distance;
    index[at] = claim.index;
  }

  [[nodiscard]] NF_INLINE int best() const {
    Vec<T> most = load(distance.data());
    NF_UNROLL
    for (int at = kLanes<T>; at < kSize; at += kLanes<T>)
      most = lane_max(most, load(&distance[at]));
    most = max_in_all_lanes<T>(most);
    uint64_t tied = 0;
    NF_UNROLL
    for (int at = 0; at < kSize; at += kLanes<T>)
      tied |= uint64_t{at_most(most, load(&distance[at]))} << at;
    int first = std::countr_zero(tied);
    while ((tied &= tied - 1) != 0) {
      if (index[std::countr_zero(tied)] < index[first]) first = std::countr_zero(tied);
    }
    return first;
  }

  /// Lowers a vector of claims to their distances from a pick.
  NF_INLINE void lower(int at, Vec<T> now) {
    const Vec<T> before = load(&distance[at]);
    store(&distance[at], now < before ? now : before);
  }

  /// The bits of the claims in a vector that lie above these distances.
  [[nodiscard]] NF_INLINE uint64_t above(int at, Vec<T> gaps) const {
    return uint64_t{at_most(load(&distance[at]), gaps) ^ ((1U << kLanes<T>)-1)} << at;
  }

  /// A bit for each claim that a pick could lower, given the boxes around their points.
  template <class Corners>
  [[nodiscard]] NF_INLINE uint64_t reached(const Corners& low, const Corners& high,
                                           const Site<T>& pick) const {
    uint64_t near = 0;
    NF_UNROLL
    for (int at = 0; at < kSize; at += kLanes<T>) {
      near |= above(at, distances_to_boxes<T>(Metric::l2, low, high, at, Box<T>::at(pick)));
    }
    return near;
  }
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
