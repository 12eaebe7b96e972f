#pragma once

// Sites, and how a kernel's cells lead from one to another.

#include <cstdint>

#include "algorithms/bits.h"
#include "algorithms/portable.h"
#include "core/voxel_conv_ops.h"

namespace nearfield::voxel {

using Site = PerSiteColumn<int32_t>;

NF_INLINE bool is_padding(const Site& site) { return site[0] == kPaddingBatch; }

NF_INLINE bool same_site(const Site& a, const Site& b) {
  return ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) | (a[4] ^ b[4])) == 0;
}

/// Runs of 16 sites along the last axis get consecutive numbers, and so share cache lines.
NF_INLINE uint32_t hash_of(const Site& site) {
  const auto mix = [](uint32_t state, int32_t value) {
    state = (state ^ static_cast<uint32_t>(value)) * 0x9e3779b1U;
    return state ^ (state >> 15);
  };
  const uint32_t line = mix(mix(mix(mix(0, site[0]), site[1]), site[2]), site[3]);
  return mix(mix(line, site[4] >> 4), 0) + (site[4] & 15);
}

/// A tensor of coordinates.
class Sites {
 public:
  explicit Sites(const TensorView& coordinates)
      : data_(coordinates.data<int32_t>()),
        size_(coordinates.shape(0)),
        axes_(static_cast<int>(coordinates.shape(1)) - 1),
        whole_rows_(axes_ == 3 && reinterpret_cast<uintptr_t>(data_) % sizeof(Row) == 0) {}

  [[nodiscard]] NF_INLINE int64_t size() const { return size_; }

  NF_INLINE Site operator[](int64_t row) const {
    if (whole_rows_) {
      const Row all = reinterpret_cast<const Row*>(data_)[row];
      return {all.batch, 0, all.x, all.y, all.z};
    }
    const int32_t* first = data_ + (row * (1 + axes_));
    const int32_t* last = first + axes_;
    return {*first, axes_ > 3 ? last[-3] : 0, axes_ > 2 ? last[-2] : 0, axes_ > 1 ? last[-1] : 0,
            *last};
  }

  NF_INLINE void set(int64_t row, const Site& site) const {
    int32_t* first = data_ + (row * (1 + axes_));
    *first = site[0];
    for (int back = 0; back < kSiteAxes; ++back) {
      if (back < axes_) first[axes_ - back] = site[kSiteAxes - back];
    }
  }

 private:
  /// One load on a GPU.
  struct alignas(16) Row {
    int32_t batch, x, y, z;
  };

  int32_t* data_;
  int64_t size_;
  int axes_;
  bool whole_rows_;
};

/// A kernel, seen from its coarse or its fine side.
struct Reach {
  std::array<KernelAxis, kSiteAxes> axes;
  bool from_coarse;

  /// Whether cell `k` of the axis gives position `from` a partner, which is then `to`.
  NF_INLINE bool partner(int axis, int32_t from, int32_t k, int32_t& to) const {
    const KernelAxis& rule = axes[axis];
    const int64_t shift = (int64_t{k} * rule.dilation) - rule.padding;
    int64_t position = (int64_t{from} * rule.stride) + shift;
    bool exact = true;
    if (!from_coarse) {
      const int64_t fine = from - shift;
      const bool power_of_two = (rule.stride & (rule.stride - 1)) == 0;
      position = power_of_two ? fine >> count_bits(rule.stride - 1) : fine / rule.stride;
      exact = position * rule.stride == fine;
    }
    to = static_cast<int32_t>(position);
    return exact && to == position;
  }

  /// Calls `visit(cell, has_partner, partner)` for all cells in order.
  template <class Visit>
  NF_INLINE void for_each_cell(const Site& from, Visit visit) const {
    Site to = from;
    int cell = 0;
    walk<0>(from, to, true, cell, visit);
  }

 private:
  template <int kAxis, class Visit>
  NF_INLINE void walk(const Site& from, Site& to, bool exists, int& cell, Visit& visit) const {
    if constexpr (kAxis == kSiteAxes) {
      visit(cell++, exists, to);
    } else {
      for (int32_t k = 0; k < axes[kAxis].size; ++k) {
        const bool here = partner(kAxis, from[1 + kAxis], k, to[1 + kAxis]);
        walk<kAxis + 1>(from, to, exists && here, cell, visit);
      }
    }
  }
};

}  // namespace nearfield::voxel
