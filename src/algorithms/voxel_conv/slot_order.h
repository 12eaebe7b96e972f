#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "algorithms/portable.h"
#include "core/voxel_conv_ops.h"

namespace nearfield::voxel {

/// The sort key that brings rows with similar cells together: the rank of their mask in a Gray
/// code. Cells far from the centre are filled least often, and are its highest bits. On scans that
/// adds 7 to 32% to the products of 64-row tiles, against 10 to 40% with the cells in order.
class SlotOrder {
 public:
  explicit SlotOrder(const KernelGeometry& kernel)
      : cells_(static_cast<int>(kernel.num_cells())), groups_(std::min(cells_, kMostGroups)) {
    std::array<int, kMostGroups> groups{};
    std::iota(groups.begin(), groups.end(), 0);
    if (cells_ == groups_) {
      const auto rank = [&](int cell) {
        return std::pair(distance_from_centre(kernel, cell), cell);
      };
      std::ranges::sort(groups.begin(), groups.begin() + groups_, {}, rank);
    }
    const int dropped = groups_ - bits();
    for (int rank = dropped; rank < groups_; ++rank) bit_of_[groups[rank]] = 1U << (rank - dropped);
  }

  [[nodiscard]] int bits() const { return std::min(groups_, kMostBits); }

  /// A large kernel's neighbouring cells share a bit.
  [[nodiscard]] NF_INLINE uint32_t group_bit(int cell) const {
    return 1U << (cells_ == groups_ ? cell : (cell * kMostBits / cells_) + kMostGroups - kMostBits);
  }

  [[nodiscard]] NF_INLINE uint32_t key(uint32_t filled_groups) const {
    uint32_t code = 0;
    for (int group = 0; group < kMostGroups; ++group) {
      if (((filled_groups >> group) & 1U) != 0) code |= bit_of_[group];
    }
    for (int shift = 1; shift < 32; shift *= 2) code ^= code >> shift;
    return code;
  }

 private:
  static constexpr int kMostGroups = 32;
  static constexpr int kMostBits = 24;  // three passes of a radix sort

  static int distance_from_centre(const KernelGeometry& kernel, int cell) {
    int distance = 0;
    for (int axis = kSiteAxes - 1; axis >= 0; --axis) {
      const int size = kernel.axes[axis].size;
      distance += std::abs((2 * (cell % size)) - (size - 1));
      cell /= size;
    }
    return distance;
  }

  int cells_, groups_;
  std::array<uint32_t, kMostGroups> bit_of_{};
};

}  // namespace nearfield::voxel
