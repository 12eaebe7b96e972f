#pragma once

// The ClaimTree of algorithms/sampling/farthest.h for vectors. Its nodes are very wide, which takes
// more arithmetic and far fewer branches that cannot be predicted.

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/sampling/farthest.h"
#include "backends/cpu/sampling/claim_block.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T>
class ClaimList {
 public:
  using Node = ClaimTree<T>::Node;
  /// The points of a leaf, and the children of a group.
  static constexpr int kWidth = 64;
  using Corners = std::array<std::array<T, kWidth>, 3>;

  struct alignas(kCacheLine) Leaf {
    Corners points;
    ClaimBlock<T, kWidth> claims;
  };

  /// Of leaves, or of other groups.
  struct alignas(kCacheLine) Group {
    Corners low, high;
    ClaimBlock<T, kWidth> claims;
    std::array<int32_t, kWidth> positions;
  };

  static int64_t num_leaves(int64_t size) { return ceil_div(size, kWidth); }
  static int64_t num_groups(int64_t size) {
    int64_t total = 1;
    for (int64_t count = num_leaves(size); count > kWidth;)
      total += count = ceil_div(count, kWidth);
    return total;
  }

  ClaimList(const Site<T>* sites, int64_t size, Leaf* leaves, Group* groups) : leaves_(leaves) {
    for (auto count = larger<int64_t>(num_leaves(size), 1);; ++top_) {
      levels_[top_] = groups;
      count = ceil_div(count, kWidth);
      groups += count;
      if (count == 1) break;
    }
    fill(top_, 0, sites, size);
  }

  [[nodiscard]] Node best() const { return best_in(*levels_[top_]); }

  [[nodiscard]] int32_t position_of(int32_t index) const {
    int32_t at = 0;
    while (leaves_[at / kWidth].claims.index[at % kWidth] != index) ++at;
    return at;
  }

  void pick(uint32_t position) {
    Leaf& leaf = leaves_[position / kWidth];
    const uint32_t lane = position % kWidth;
    leaf.claims.distance[lane] = Claim<T>::kSpent;
    lower(top_, 0,
          {leaf.points[0][lane], leaf.points[1][lane], leaf.points[2][lane],
           static_cast<int32_t>(position)});
  }

 private:
  static constexpr int kBits = std::countr_zero(unsigned{kWidth});
  static constexpr int kMostLevels = 30 / kBits;

  NF_INLINE static Node best_in(const Group& group) {
    const int at = group.claims.best();
    return {group.claims.get(at), group.positions[at]};
  }

  [[nodiscard]] NF_INLINE Node best_in_leaf(int64_t number) const {
    const int at = leaves_[number].claims.best();
    return {leaves_[number].claims.get(at), static_cast<int32_t>((number * kWidth) + at)};
  }

  NF_INLINE static void set(Group& group, int child, const Node& node) {
    group.claims.set(child, node.claim);
    group.positions[child] = node.position;
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  Box<T> fill(int level, int64_t number, const Site<T>* sites, int64_t size) {
    Group& group = levels_[level][number];
    Box<T> whole;
    for (int child = 0; child < kWidth; ++child) {
      const int64_t below = (number * kWidth) + child;
      const int64_t first = below << (kBits * (level + 1));
      Box<T> box;
      set(group, child, {});
      if (first < size) {
        box = level == 0 ? fill_leaf(leaves_[below], sites + first, size - first)
                         : fill(level - 1, below, sites, size);
        set(group, child, level == 0 ? best_in_leaf(below) : best_in(levels_[level - 1][below]));
      }
      for (int axis = 0; axis < 3; ++axis) {
        group.low[axis][child] = box.low[axis];
        group.high[axis][child] = box.high[axis];
      }
      whole.include(box);
    }
    return whole;
  }

  static Box<T> fill_leaf(Leaf& leaf, const Site<T>* sites, int64_t size) {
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

  /// The pick has its position for an index.
  void lower(int level, int64_t number, Site<T> picked) {  // NOLINT(misc-no-recursion)
    Group& group = levels_[level][number];
    const int64_t own = int64_t{picked.index} >> (kBits * (level + 1));
    uint64_t left = group.claims.reached(group.low, group.high, picked) |
                    (uint64_t{own >> kBits == number} << (own & (kWidth - 1)));
    for (; left != 0; left &= left - 1) {
      const int child = std::countr_zero(left);
      const int64_t below = (number * kWidth) + child;
      if (level > 0) {
        lower(level - 1, below, picked);
        set(group, child, best_in(levels_[level - 1][below]));
        continue;
      }
      const Corners& points = leaves_[below].points;
      NF_UNROLL
      for (int at = 0; at < kWidth; at += kLanes<T>) {
        leaves_[below].claims.lower(
            at, distances_of<T>(Metric::l2, load(&points[0][at]) - picked.x,
                                load(&points[1][at]) - picked.y, load(&points[2][at]) - picked.z));
      }
      set(group, child, best_in_leaf(below));
    }
  }

  Leaf* leaves_;
  std::array<Group*, kMostLevels> levels_{};
  int top_ = 0;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
