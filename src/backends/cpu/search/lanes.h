#pragma once

// The tree's boxes, a vector at a time.

#include <cstdint>
#include <utility>

#include "algorithms/search/tree.h"
#include "backends/cpu/search/candidates.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// How far a vector of boxes is from another box, as `Box::distance` has it.
template <class T>
NF_INLINE Vec<T> distances_between(Metric metric, const std::array<Vec<T>, 3>& low,
                                   const std::array<Vec<T>, 3>& high, const Box<T>& other) {
  std::array<Vec<T>, 3> gaps;
  NF_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const Vec<T> below = low[axis] - other.high[axis];
    gaps[axis] = lane_max(lane_max(below, other.low[axis] - high[axis]), Vec<T>{});
  }
  return distances_of<T>(metric, gaps[0], gaps[1], gaps[2]);
}

/// The same for the boxes from `at` on.
template <class T, class Corners>
NF_INLINE Vec<T> distances_to_boxes(Metric metric, const Corners& low, const Corners& high, int at,
                                    const Box<T>& other) {
  return distances_between<T>(metric, {load(&low[0][at]), load(&low[1][at]), load(&low[2][at])},
                              {load(&high[0][at]), load(&high[1][at]), load(&high[2][at])}, other);
}

/// Stores how far each of the boxes is from a site.
template <class T>
NF_INLINE void box_distances(Metric metric, const BoxBlock<T>& block, const Site<T>& site, T* out) {
  NF_UNROLL
  for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
    store(out + at, distances_to_boxes(metric, block.low, block.high, at, Box<T>::at(site)));
  }
}

/// A bit for each box of a block that is among these nodes.
NF_INLINE LaneMask boxes_among(Range nodes, int64_t block) {
  const auto below = [block](int64_t node) {
    return (1U << clamped<int64_t>(node - (16 * block), 0, 16)) - 1;
  };
  return below(nodes.end) & ~below(nodes.begin);
}

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
