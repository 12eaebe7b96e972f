#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "algorithms/half.h"
#include "algorithms/portable.h"
#include "core/layout.h"
#include "core/text.h"
#include "nearfield/context.h"
#include "nearfield/error.h"

namespace nearfield {

/// The axes of a strided array, innermost first, with neighbours merged where that is possible.
struct StridedLayout {
  static constexpr int kMaxAxes = 17;  // 16, and one within an element

  int num_axes = 0;
  std::array<int64_t, kMaxAxes> lengths{};
  std::array<int64_t, kMaxAxes> strides{};

  /// Of `view` with each element taken as `units` smaller ones.
  static StridedLayout of(const TensorView& view, int64_t units) {
    StridedLayout layout{.num_axes = 1, .lengths = {units}, .strides = {1}};
    for (int axis = view.ndim() - 1; axis >= 0; --axis) {
      layout.wrap(view.shape(axis), view.strides()[axis] * units);
    }
    return layout;
  }

  /// Where the element lies that is number `flat` in row-major order.
  [[nodiscard]] NF_INLINE int64_t offset(int64_t flat) const {
    int64_t total = 0;
    for (int axis = 0; axis + 1 < num_axes; ++axis) {
      const int64_t outer = flat / lengths[axis];
      total += (flat - (outer * lengths[axis])) * strides[axis];
      flat = outer;
    }
    return total + (flat * strides[num_axes - 1]);
  }

 private:
  void wrap(int64_t length, int64_t stride) {
    if (length == 1) return;
    const int last = num_axes - 1;
    if (lengths[last] == 1) strides[last] = stride;
    if (stride == strides[last] * lengths[last]) {
      lengths[last] *= length;
      return;
    }
    if (num_axes == kMaxAxes) {
      throw ValueError(text("a strided tensor may have at most ", kMaxAxes - 1, " dimensions"));
    }
    lengths[num_axes] = length;
    strides[num_axes++] = stride;
  }
};

template <class From, class To, class Exec>
void convert_elements(Exec& exec, const TensorView& source, const TensorView& target) {
  const int64_t units = source.dtype().itemsize / static_cast<int64_t>(sizeof(From));
  const StridedLayout layout = StridedLayout::of(source, units);
  const From* from = source.data<From>();
  To* to = target.data<To>();
  exec.for_each(
      "convert", source.size() * units,
      [=] NF_HD(int64_t i) { to[i] = static_cast<To>(from[layout.offset(i)]); }, 2);
}

template <class Exec>
void convert(const Context& ctx, const TensorView& source, const TensorView& target) {
  Exec exec(ctx);
  const DType from = source.dtype();
  const DType to = target.dtype();
  const int64_t unit = from == to ? alignment_of(from) : 0;
  if (unit == 1) {
    convert_elements<uint8_t, uint8_t>(exec, source, target);
  } else if (unit == 2) {
    convert_elements<uint16_t, uint16_t>(exec, source, target);
  } else if (unit == 4) {
    convert_elements<uint32_t, uint32_t>(exec, source, target);
  } else if (unit == 8) {
    convert_elements<uint64_t, uint64_t>(exec, source, target);
  } else if (from == int32) {
    convert_elements<int32_t, int64_t>(exec, source, target);
  } else if (from == float16) {
    convert_elements<Float16, float>(exec, source, target);
  } else if (from == bfloat16) {
    convert_elements<BFloat16, float>(exec, source, target);
  } else if (from == float64) {
    convert_elements<double, float>(exec, source, target);
  } else if (to == float16) {
    convert_elements<float, Float16>(exec, source, target);
  } else if (to == bfloat16) {
    convert_elements<float, BFloat16>(exec, source, target);
  } else {
    convert_elements<float, double>(exec, source, target);
  }
}

}  // namespace nearfield
