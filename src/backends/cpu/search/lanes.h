#pragma once

// The tree's leaves and boxes, a vector at a time.

#include <cstdint>
#include <utility>

#include "algorithms/search/tree.h"
#include "backends/cpu/search/candidates.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// A vector of sites, in an order that is always the same but need not be theirs.
template <class T>
struct SiteLanes {
  Vec<T> x, y, z;
  Vec<LaneInt<T>> index;

  NF_INLINE static SiteLanes of(const Site<T>* sites) {
    const T* fields = &sites->x;
    const Vec<T> a = load(fields);
    const Vec<T> b = load(fields + kLanes<T>);
    const Vec<T> c = load(fields + (2 * kLanes<T>));
    const Vec<T> d = load(fields + (3 * kLanes<T>));
    const Vec<T> xz_low = pick<0>(a, b);
    const Vec<T> xz_high = pick<0>(c, d);
    const Vec<T> yi_low = pick<1>(a, b);
    const Vec<T> yi_high = pick<1>(c, d);
    const auto padded_index = reinterpret_cast<Vec<LaneInt<T>>>(pick<1>(yi_low, yi_high));
    return {.x = pick<0>(xz_low, xz_high),
            .y = pick<0>(yi_low, yi_high),
            .z = pick<1>(xz_low, xz_high),
            .index = padded_index & static_cast<LaneInt<T>>(0xffffffffU)};
  }

  /// Which of the sites is in a lane.
  static constexpr int site_in(int lane) {
    constexpr int kGroups = kLanes<T> / kGroup;
    return (lane % kGroup * kGroups) + (lane / kGroup);
  }

 private:
  /// Shuffles are cheapest within 16 bytes, which is enough where a site is no larger.
  static constexpr int kGroup = sizeof(T) == 4 ? 4 : kLanes<T>;

  template <int kFirst>
  NF_INLINE static Vec<T> pick(Vec<T> a, Vec<T> b) {
    return every_other<kFirst, T, kGroup>(a, b);
  }
};

template <class T>
NF_INLINE Box<T> box_at(const Site<T>& site) {
  return {.low = {site.x, site.y, site.z}, .high = {site.x, site.y, site.z}};
}

/// How far the boxes from `at` on are from another, as `Box::distance` has it.
template <class T, class Corners>
NF_INLINE Vec<T> distances_to_boxes(Metric metric, const Corners& low, const Corners& high, int at,
                                    const Box<T>& other) {
  std::array<Vec<T>, 3> gaps;
  NF_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const Vec<T> below = load(&low[axis][at]) - other.high[axis];
    gaps[axis] = lane_max(lane_max(below, other.low[axis] - load(&high[axis][at])), Vec<T>{});
  }
  return distances_of<T>(metric, gaps[0], gaps[1], gaps[2]);
}

/// Stores how far each of the boxes is from a site.
template <class T>
NF_INLINE void box_distances(Metric metric, const BoxBlock<T>& block, const Site<T>& site, T* out) {
  NF_UNROLL
  for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
    store(out + at, distances_to_boxes(metric, block.low, block.high, at, box_at(site)));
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
