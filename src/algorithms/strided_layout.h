#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "algorithms/portable.h"
#include "core/text.h"
#include "nearfield/error.h"
#include "nearfield/tensor.h"

namespace nearfield {

/// Divides numbers below 2^31 by a multiplication (Granlund and Montgomery, 1994).
class Divisor {
 public:
  static constexpr int64_t kSmall = int64_t{1} << 31;

  Divisor() = default;

  explicit Divisor(int64_t value) : value_(value) {
    if (value < 1 || value >= kSmall) {
      factor_ = 0;
      return;
    }
    shift_ += static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(value - 1)));
    factor_ = static_cast<uint32_t>(ceil_div(int64_t{1} << shift_, value));
  }

  [[nodiscard]] NF_INLINE int64_t value() const { return value_; }

  [[nodiscard]] NF_INLINE uint32_t divide_small(uint32_t number) const {
    return static_cast<uint32_t>((uint64_t{number} * factor_) >> shift_);
  }

  [[nodiscard]] NF_INLINE int64_t divide(int64_t number) const {
    return number < kSmall ? divide_small(static_cast<uint32_t>(number)) : number / value_;
  }

  /// Returns the remainder, and leaves the quotient in `number`.
  NF_INLINE int64_t split(int64_t& number) const {
    const int64_t whole = number;
    number = divide(whole);
    return whole - (number * value_);
  }

 private:
  int64_t value_ = 1;
  uint32_t factor_ = 1U << 31;
  uint32_t shift_ = 31;
};

/// The axes of a strided array, innermost first, with neighbours merged where that is possible.
struct StridedLayout {
  static constexpr int kMaxAxes = 17;  // 16, and one within an element

  int num_axes = 0;
  std::array<Divisor, kMaxAxes> lengths{};
  std::array<int64_t, kMaxAxes> strides{};

  /// Of `view` from `first_axis` on, with each element taken as `units` smaller ones.
  static StridedLayout of(const TensorView& view, int64_t units, int first_axis = 0) {
    StridedLayout layout{.num_axes = 1, .lengths = {Divisor(units)}, .strides = {1}};
    for (int axis = view.ndim() - 1; axis >= first_axis; --axis) {
      layout.wrap(view.shape(axis), view.strides()[axis] * units);
    }
    return layout;
  }

  [[nodiscard]] NF_INLINE bool is_dense() const { return num_axes == 1 && strides[0] == 1; }

  /// Where the element lies that is number `flat` in row-major order.
  [[nodiscard]] NF_INLINE int64_t offset(int64_t flat) const {
    int64_t total = 0;
    for (int axis = 0; axis + 1 < num_axes; ++axis) {
      total += lengths[axis].split(flat) * strides[axis];
    }
    return total + (flat * strides[num_axes - 1]);
  }

 private:
  void wrap(int64_t length, int64_t stride) {
    if (length == 1) return;
    const int last = num_axes - 1;
    const int64_t inner = lengths[last].value();
    if (inner == 1) strides[last] = stride;
    if (stride == strides[last] * inner) {
      lengths[last] = Divisor(inner * length);
      return;
    }
    if (num_axes == kMaxAxes) {
      throw ValueError(text("a strided tensor may have at most ", kMaxAxes - 1, " dimensions"));
    }
    lengths[num_axes] = Divisor(length);
    strides[num_axes++] = stride;
  }
};

}  // namespace nearfield
