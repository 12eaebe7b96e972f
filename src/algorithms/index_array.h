#pragma once

#include <cstdint>

#include "algorithms/portable.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// int32 or int64 indices. Choosing at run time halves the number of kernels, for a branch that
/// always goes the same way.
struct IndexArray {
  void* data = nullptr;
  bool wide = false;

  static IndexArray of(const TensorView& tensor) {
    return {.data = tensor.data(), .wide = tensor.dtype() == int64};
  }

  [[nodiscard]] NF_INLINE int64_t get(int64_t at) const {
    return wide ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }

  NF_INLINE void set(int64_t at, int64_t value) const {
    if (wide) {
      static_cast<int64_t*>(data)[at] = value;
    } else {
      static_cast<int32_t*>(data)[at] = static_cast<int32_t>(value);
    }
  }
};

/// [begin, end)
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] NF_INLINE int64_t size() const { return end - begin; }
  [[nodiscard]] NF_INLINE bool holds(int64_t at) const { return at >= begin && at < end; }
};

/// Part `at` of `size` items. Unchecked splits give some range within them.
NF_INLINE Range split_range(const int64_t* splits, int64_t at, int64_t size) {
  const auto begin = clamped<int64_t>(splits[at], 0, size);
  return {.begin = begin, .end = clamped(splits[at + 1], begin, size)};
}

/// The part that holds `item`, or `num_parts` if it lies past the last.
NF_INLINE int64_t split_of(const int64_t* splits, int64_t num_parts, int64_t item) {
  return first_where<int64_t>(0, num_parts, [&](int64_t part) { return splits[part + 1] > item; });
}

}  // namespace nearfield
