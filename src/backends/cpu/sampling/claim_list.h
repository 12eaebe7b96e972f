#pragma once

// A small cloud needs no tree. A pick tests a flat list of wide leaves, which takes more arithmetic
// and far fewer branches that cannot be predicted.

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "algorithms/sampling/farthest.h"
#include "backends/cpu/sampling/claim_block.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// Has the three functions of a ClaimTree.
template <class T>
class ClaimList {
 public:
  using Node = ClaimTree<T>::Node;
  /// The points of a leaf, and the leaves of a group.
  static constexpr int kWidth = 64;
  using Corners = std::array<std::array<T, kWidth>, 3>;

  struct alignas(kCacheLine) Leaf {
    Corners points;
    ClaimBlock<T, kWidth> claims;
  };

  struct alignas(kCacheLine) Group {
    Corners low, high;
    ClaimBlock<T, kWidth> claims;
    std::array<int32_t, kWidth> positions;
  };

  static int64_t num_leaves(int64_t size) { return ceil_div(size, kWidth); }
  static int64_t num_groups(int64_t size) { return ceil_div(num_leaves(size), kWidth); }

  ClaimList(const Site<T>* sites, int64_t size, Leaf* leaves, Group* groups)
      : leaves_(leaves), groups_(groups), num_groups_(static_cast<int>(num_groups(size))) {
    for (int leaf = 0; leaf < num_groups_ * kWidth; ++leaf) {
      Group& group = groups[leaf / kWidth];
      const int first = leaf * kWidth;
      Box<T> box;
      group.claims.set(leaf % kWidth, {});
      if (first < size) {
        box = fill(leaves[leaf], sites + first, size - first);
        refresh(leaf);
      }
      for (int axis = 0; axis < 3; ++axis) {
        group.low[axis][leaf % kWidth] = box.low[axis];
        group.high[axis][leaf % kWidth] = box.high[axis];
      }
    }
  }

  [[nodiscard]] Node best() const {
    Node best{};
    for (const Group* group = groups_; group != groups_ + num_groups_; ++group) {
      const int at = group->claims.best();
      if (group->claims.get(at).beats(best.claim))
        best = {group->claims.get(at), group->positions[at]};
    }
    return best;
  }

  [[nodiscard]] int32_t position_of(int32_t index) const {
    int32_t at = 0;
    while (leaves_[at / kWidth].claims.index[at % kWidth] != index) ++at;
    return at;
  }

  void pick(uint32_t position) {
    const uint32_t own = position / kWidth;
    const Corners& points = leaves_[own].points;
    const uint32_t lane = position % kWidth;
    const Site<T> picked{points[0][lane], points[1][lane], points[2][lane], 0};
    leaves_[own].claims.distance[lane] = Claim<T>::kSpent;
    for (int number = 0; number < num_groups_; ++number) {
      const Group& group = groups_[number];
      uint64_t left = group.claims.reached(group.low, group.high, picked) |
                      (uint64_t{std::cmp_equal(own / kWidth, number)} << (own % kWidth));
      for (; left != 0; left &= left - 1) lower((number * kWidth) + std::countr_zero(left), picked);
    }
  }

 private:
  static Box<T> fill(Leaf& leaf, const Site<T>* sites, int64_t size) {
    Box<T> box;
    for (int at = 0; at < kWidth; ++at) {
      const Site<T> site =
          at < size ? sites[at] : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, kLargest<int32_t>};
      leaf.points[0][at] = site.x;
      leaf.points[1][at] = site.y;
      leaf.points[2][at] = site.z;
      leaf.claims.set(at, {Claim<T>::first_distance(site), site.index});
      box.include(Box<T>::of(site));
    }
    return box;
  }

  NF_INLINE void refresh(uint32_t leaf) {
    const auto& claims = leaves_[leaf].claims;
    const int at = claims.best();
    Group& group = groups_[leaf / kWidth];
    group.claims.set(leaf % kWidth, claims.get(at));
    group.positions[leaf % kWidth] = static_cast<int32_t>((leaf * kWidth) + at);
  }

  NF_INLINE void lower(int leaf, const Site<T>& picked) {
    const Corners& points = leaves_[leaf].points;
    NF_UNROLL
    for (int at = 0; at < kWidth; at += kLanes<T>) {
      leaves_[leaf].claims.lower(at, load(&points[0][at]) - picked.x,
                                 load(&points[1][at]) - picked.y, load(&points[2][at]) - picked.z);
    }
    refresh(leaf);
  }

  Leaf* leaves_;
  Group* groups_;
  int num_groups_;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
