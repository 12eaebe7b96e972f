#pragma once

#include <cstdint>

#include "algorithms/half.h"
#include "algorithms/portable.h"
#include "algorithms/strided_layout.h"
#include "core/layout.h"
#include "nearfield/context.h"

namespace nearfield {

/// An int32 that takes the nearest value to an int64.
struct Saturated {
  int32_t value;

  NF_INLINE explicit Saturated(int64_t wide)
      : value(static_cast<int32_t>(clamped<int64_t>(wide, INT32_MIN, INT32_MAX))) {}
};

template <class From, class To, class Exec>
void convert_elements(Exec& exec, const TensorView& source, const TensorView& target) {
  const int64_t units = source.dtype().itemsize / static_cast<int64_t>(sizeof(From));
  const StridedLayout layout = StridedLayout::of(source, units);
  // Equal dtypes are copied as unsigned words.
  const auto* from = static_cast<const From*>(source.data());
  auto* to = static_cast<To*>(target.data());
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
  } else if (from == int64) {
    convert_elements<int64_t, Saturated>(exec, source, target);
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
