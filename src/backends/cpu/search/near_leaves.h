#pragma once

// Queries that follow each other on the curve need nearly the same leaves. One walk lists those
// around all of them, and each then tests that flat list, with no branch that depends on the tree.

#include <array>
#include <bit>
#include <cstdint>

#include "backends/cpu/search/lanes.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

/// For the L2 metric.
template <class T>
class NearLeaves {
 public:
  /// Forgets the list. The next `count` queries lie in `region`.
  void move_to(const Box<T>& region, int count) {
    region_ = region;
    limit_ = -1;
    is_hopeless_ = count < kLeastQueries;
  }

  /// Whether the list holds, or could be made to hold, the cloud's leaves within the limit.
  NF_INLINE bool cover(const TreeView<T>& tree, Range cloud, T limit) {
    if (is_hopeless_) return false;
    if (limit <= limit_ && cloud.begin == cloud_.begin && cloud.end == cloud_.end) return true;
    size_ = 0;
    cloud_ = cloud;
    limit_ = limit * kHeadroom;
    is_hopeless_ = !gather(tree, tree.wide_top(), 0);
    return !is_hopeless_;
  }

  /// A bit for each listed leaf that lies within the limit.
  [[nodiscard]] NF_INLINE uint64_t within(const Site<T>& site, T limit) const {
    uint64_t near = 0;
    for (int at = 0; at < size_; at += kLanes<T>) {
      const Vec<T> distances = distances_to_boxes<T>(Metric::l2, low_, high_, at, Box<T>::at(site));
      near |= uint64_t{at_most(distances, broadcast(limit))} << at;
    }
    return near & ((uint64_t{1} << size_) - 1);
  }

  [[nodiscard]] NF_INLINE int64_t leaf(int at) const { return leaves_[at]; }

 private:
  static constexpr int kCapacity = 63;
  static constexpr int kLeastQueries = 4;
  /// Of the limit, so that a somewhat sparser query can use the list too.
  static constexpr T kHeadroom = 1.5;

  bool gather(const TreeView<T>& tree, int level, int64_t number) {  // NOLINT(misc-no-recursion)
    const BoxBlock<T>& block = tree.block(level, number);
    const LaneMask own = boxes_among(tree.nodes_over(cloud_, level), number);
    LaneMask near = 0;
    NF_UNROLL
    for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
      const Vec<T> distances =
          distances_to_boxes<T>(Metric::l2, block.low, block.high, at, region_);
      near |= at_most(distances, broadcast(limit_)) << at;
    }
    near &= own;
    if (level == 0) return append(block, number, near);
    for (; near != 0; near &= near - 1) {
      if (!gather(tree, level - 2, (16 * number) + std::countr_zero(near))) return false;
    }
    return true;
  }

  NF_INLINE bool append(const BoxBlock<T>& block, int64_t number, LaneMask near) {
    if (size_ + std::popcount(near) > kCapacity) return false;
    NF_UNROLL
    for (int at = 0; at < BoxBlock<T>::kSize; at += kLanes<T>) {
      const LaneMask kept = (near >> at) & ((1U << kLanes<T>)-1);
      NF_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        store_selected(&low_[axis][size_], load(&block.low[axis][at]), kept);
        store_selected(&high_[axis][size_], load(&block.high[axis][at]), kept);
      }
      const auto first = static_cast<LaneInt<T>>((16 * number) + at);
      store_selected(&leaves_[size_], lane_numbers<LaneInt<T>>() + first, kept);
      size_ += count_lanes(kept);
    }
    return true;
  }

  static constexpr int kRoom = kCapacity + 1 + 16;

  alignas(kCacheLine) std::array<std::array<T, kRoom>, 3> low_{}, high_{};
  std::array<LaneInt<T>, kRoom> leaves_{};
  Box<T> region_;
  Range cloud_{};
  T limit_ = -1;
  int size_ = 0;
  bool is_hopeless_ = true;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
